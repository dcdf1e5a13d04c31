import pytest

from optimizer.clients.shell import writes_file


@pytest.mark.parametrize(
    "command",
    [
        "echo hi > notes.txt",
        "echo hi>>'my notes.txt'",
        "make &> build.log",
        "cat > app.py <<'EOF'\nprint(1)\nEOF",
        "cat <<EOF > app.py\nit's here\nEOF",
        "ls | tee -a list.txt",
        "sed -i 's/a/b/' x",
        "sed -E -i.bak 's/a/b/' x",
        "perl -pi -e 's/a/b/' x",
        "apply_patch <<'P'\n*** Begin Patch\nP",
        "cd src && mkdir -p out",
        "ls\nrm x",
        "A=1 sudo /bin/cp a b",
        "for f in *.txt; do mv $f $f.bak; done",
        "find . -name '*.tmp' | xargs -0 rm",
        "find . -name '*.tmp' -delete",
        "git mv a b",
        "/bin/bash -lc 'touch x'",
        'bash -c "echo \\"a\\" > b"',
        "Set-Content -Path x -Value 1",
    ],
)
def test_an_obvious_write_is_seen(command):
    assert writes_file(command)


@pytest.mark.parametrize(
    "command",
    [
        "",
        "ls 2>/dev/null",
        "ls > /dev/null 2>&1",
        'ls >"/dev/null"',
        "ls 2>&1 | head",
        "echo no >&2",
        "dir 2>$null",
        "grep '>' page.html",
        'python -c "print(1 > 0)"',
        "awk '$1 > 3' data",
        r"echo a \> b",
        "python <<'EOF'\nif a > b:\n    rm = 1\nEOF",
        "ls # then a -> b",
        "[[ a > b ]] && echo $((2 > 1))",
        "diff <(ls a) <(ls b)",
        "ls | tee /dev/stderr",
        "sed -n '1,20p' install.md",
        "perl -Mstrict -e 1",
        "grep -i rm notes",
        "which cp mv",
        "echo 'a; rm b'",
        "cp --help",
        "git log --grep rm",
        "git apply --check fix.diff",
        "bash -lc 'cat a 2>/dev/null'",
        "bash touch",
        "echo 'never closed",
    ],
)
def test_a_command_that_only_looks_is_no_write(command):
    assert not writes_file(command)
