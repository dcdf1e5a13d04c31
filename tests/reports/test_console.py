from optimizer.reports.terminal import open_console


def test_a_terminal_breaks_prose_between_words_and_leaves_a_command_whole(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    console = open_console()
    console.width = 20
    command = "Next: optimize-description apply my-run --undo"
    console.print("The lead held on fresh trials.")
    console.print(command)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert lines == ["The lead held on", "fresh trials.", command]
