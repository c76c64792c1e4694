"""`phalanx demo`."""

from phalanx.cli.endings import sandbox_command


def demo() -> None:
    """Watch GPU gangs being scheduled in a throwaway sandbox."""
    from phalanx.cli.demo_scenario import play

    with sandbox_command():
        play()
