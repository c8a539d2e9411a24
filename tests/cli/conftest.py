from types import SimpleNamespace

import pytest

from dcm.cli import main


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return its status and what it printed."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=printed.out, err=printed.err)

    return run
