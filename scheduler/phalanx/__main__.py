"""`python -m phalanx`."""

from phalanx.cli.main import app

app(prog_name="phalanx")
