"""What a job asks of a local model. It is free, but slow, so every judgement and reply goes through the journal."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from optimizer.base.digest import digest
from optimizer.base.errors import Interrupted
from optimizer.base.monitor import Monitor, Progress
from optimizer.clients.events import Failed, Load
from optimizer.clients.local.client import LocalClient, ReplyForm
from optimizer.clients.local.judge import Pair, probability
from optimizer.clients.offline import estimator_for
from optimizer.offline.estimate import judged_text
from optimizer.skills.model import Skill
from optimizer.trials.journal import Journal
from optimizer.trials.session import Request, Session
from optimizer.trials.setup import Setup
from optimizer.trials.trial import Trial

LOCAL_KIND = "local"
"""The kind of its lines in the journal. They count towards no limit or price."""

RIVALS = 3
"""How many skills the model judges for one query, besides those that the query is about."""
LEAD = 1.0
"""A skill does not load if a neighbour's log-odds exceed its own by more than this."""


class LocalWork:
    """One local model's part in a run. `agreed` says that the user need not be asked before a download."""

    def __init__(self, client: LocalClient, journal: Journal, monitor: Monitor, *, agreed: bool) -> None:
        self._client = client
        self._journal = journal
        self._monitor = monitor
        self._agreed = agreed
        self._fetching = threading.Lock()
        self._judged: dict[Pair, float | Failed] = {}
        self.notes: dict[str, None] = {}
        """What the reader of a result should know of these judgements, in order."""

    def fetch(self) -> None:
        with self._fetching:
            self._client.fetch(self._monitor, agreed=self._agreed)

    def judge(self, trials: Sequence[Trial], phase: str) -> None:
        """Make all the judgements that these trigger trials need, in batches."""
        if any(len(trial.setup.skills) > RIVALS + 1 for trial in trials):
            self.notes[f"For each query it judged only the {RIVALS} neighbours whose wording is nearest."] = None
        self.log_odds([pair for trial in trials for pair in _shortlist(trial)], phase)

    def session_of(self, trial: Trial) -> Session:
        """What a trial that has been judged is estimated to load. Each of its repeats gets the same answer."""
        return _session({pair.name: self._judged[pair] for pair in _shortlist(trial)})

    def log_odds(self, pairs: Sequence[Pair], phase: str) -> Mapping[Pair, float | Failed]:
        """The log-odds that each pair's skill is wanted. An edit to one skill leaves the others' judgements valid."""
        new = [pair for pair in dict.fromkeys(pairs) if pair not in self._judged]
        for pair in new:
            if session := self._journal.find(self._judgement(pair)):
                self._learn(pair, **session.collected)
        if missing := [pair for pair in new if pair not in self._judged]:
            self._begin()
            for batch in self._client.judge(missing, self._monitor):
                for pair, value in batch.items():
                    self._learn(pair, value, self._client.warning)
                    if not isinstance(value, Failed):
                        collected = {"log_odds": value, "warning": self._client.warning}
                        self._record(self._judgement(pair), Session(watched=True, collected=collected))
                if self._monitor.cancelled.is_set():
                    raise Interrupted
                done = sum(pair in self._judged for pair in missing)
                self._monitor.progress(Progress(phase=phase, done=done, total=len(missing)))
        return self._judged

    def replies(self, calls: Sequence[Trial], form: ReplyForm) -> list[Session]:
        """A session for each of these writer calls, which have one system message. They are written side by side."""
        found = {call.key: self._journal.find(call) for call in calls}
        if missing := [call for call in calls if not found[call.key]]:
            self._begin()
            prompts, seed = [call.request.prompt for call in missing], int(digest(missing[0].key)[:8], 16)
            for batch in self._client.write(missing[0].request.system, prompts, form, seed, self._monitor):
                for position, reply in batch.items():
                    session = Session(failure=reply) if isinstance(reply, Failed) else Session(text=reply, watched=True)
                    found[missing[position].key] = session
                    if session.watched:
                        self._record(missing[position], session)
        return [found[call.key] or Session() for call in calls]

    def _learn(self, pair: Pair, log_odds: float | Failed, warning: str) -> None:
        self._judged[pair] = log_odds
        self.notes |= {warning: None} if warning else {}

    def _begin(self) -> None:
        self._journal.require_writable()
        self.fetch()

    def _judgement(self, pair: Pair) -> Trial:
        """The journal keeps it as a trial with no set-up, whose system message is the skill's name and description."""
        request = Request(pair.request, system=f"{pair.name}\n{pair.description}", history=pair.history)
        return Trial(self._client, Setup(), request)

    def _record(self, trial: Trial, session: Session) -> None:
        self._journal.record(trial.key, self._client.info.label, LOCAL_KIND, session)


def _shortlist(trial: Trial) -> list[Pair]:
    """The skill under test, those that the query is meant for, and the others whose wording is nearest to it."""
    request, skills = trial.request, trial.setup.skills_for(trial.client)
    named = {trial.skill, *trial.wanted}
    own, others = ([skill for skill in skills if (skill.name in named) == is_own] for is_own in (True, False))
    if len(others) > RIVALS:
        nearest = _nearest(skills, judged_text(request.prompt, request.history))
        others = list(islice((skill for skill in nearest if skill.name not in named), RIVALS))
    return [Pair(skill.name, skill.description, request.prompt, request.history) for skill in (*own, *others)]


def _nearest(skills: Sequence[Skill], query: str) -> Iterator[Skill]:
    [scores] = estimator_for(tuple((skill.name, skill.description) for skill in skills)).scores([query])
    return (skills[position] for position in (-scores).argsort(kind="stable"))


def _session(judged: Mapping[str, float | Failed]) -> Session:
    if failure := next((value for value in judged.values() if isinstance(value, Failed)), None):
        return Session(failure=failure)
    odds = {name: value for name, value in judged.items() if not isinstance(value, Failed)}
    least = max(max(odds.values(), default=0) - LEAD, 0)
    loaded = sorted((name for name in odds if odds[name] >= least), key=lambda name: -odds[name])
    return Session(
        loads=tuple(Load(name, "estimate") for name in loaded),
        probabilities={name: probability(value) for name, value in odds.items()},
        watched=True,
    )
