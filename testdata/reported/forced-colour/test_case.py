from rich.console import Console

console = Console()


def test_the_summary_is_plain(capsys):
    console.print("7 passed")
    assert "7 passed" in capsys.readouterr().out
