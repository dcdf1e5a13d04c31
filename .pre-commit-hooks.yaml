- id: lint-skills
  name: Lint agent skills
  description: Check each changed SKILL.md against the specification and the traps of real clients.
  entry: optimize-description lint
  language: python
  files: (^|/)SKILL\.md$
  require_serial: true

- id: check-skills
  name: Check agent skills on the offline estimate
  description: Fail if a query that passed in the committed offline baseline now fails. It needs no key.
  entry: optimize-description check --client offline
  args: [.]
  language: python
  files: (^|/)(SKILL\.md$|evals/)
  pass_filenames: false
