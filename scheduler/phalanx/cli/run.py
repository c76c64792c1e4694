"""`phalanx run`."""

import os
import signal
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    kubeconfig: Annotated[
        Path | None,
        typer.Option(help="Default: $KUBECONFIG, the pod's service account, then ~/.kube/config."),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A KubeSchedulerConfiguration, YAML or JSON.")] = None,
    scheduler_name: Annotated[
        list[str] | None, typer.Option(help="A schedulerName to serve; may be repeated. Default: phalanx.")
    ] = None,
    leader_elect: Annotated[
        bool | None,
        typer.Option(help="Schedule only while holding the Lease. Default: as configured, or on."),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For /metrics, /healthz and /readyz.")
    ] = "127.0.0.1:10351",
    log_level: LogLevel = LogLevel.INFO,
) -> None:
    """Schedule the pods that name this scheduler."""
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise typer.BadParameter(f"{listen!r} is not HOST:PORT", param_hint="--listen")

    # Until the scheduler takes the signals over, there is nothing to finish.
    _on_stop(lambda *_: sys.exit(0))

    # Nothing uses BLAS, and its thread for each core costs start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from phalanx.operator.memory import tune_collector

    # Before the large imports, which would otherwise set off many passes.
    tune_collector()

    import structlog
    import uvloop

    from phalanx.config import ConfigError, load_config
    from phalanx.framework.status import PluginError
    from phalanx.kube.credentials import Credentials, CredentialsError
    from phalanx.kube.lease import LeadershipLostError
    from phalanx.operator.endpoints import ListenError
    from phalanx.operator.logs import configure_logs
    from phalanx.operator.scheduler import Scheduler

    configure_logs(log_level)
    log = structlog.get_logger()
    try:
        settings = load_config(config, scheduler_name or ())
        for note in settings.notes:
            log.warning("configuration", note=note)
        credentials = Credentials(str(kubeconfig or settings.client_connection.kubeconfig))
        elect = settings.leader_election.leader_elect if leader_elect is None else leader_elect
        uvloop.run(Scheduler(settings, credentials, elect).run(host.strip("[]"), int(port)))
    except (ConfigError, CredentialsError, PluginError, ListenError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    except LeadershipLostError as error:
        log.error("no longer the leader, so exiting", error=str(error))
        raise typer.Exit(1) from None
    except Exception:
        log.exception("the scheduler failed")
        raise typer.Exit(1) from None
    finally:
        # Closing the loop restored the default, and a second signal would replace the exit status.
        _on_stop(signal.SIG_IGN)


def _on_stop(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handler)
