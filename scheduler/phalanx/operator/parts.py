"""Wires the engine to a cluster."""

import math
import time
from contextlib import AsyncExitStack
from random import Random

from phalanx.config import Config
from phalanx.engine.binder import WINDOW
from phalanx.engine.engine import Engine
from phalanx.framework.shared import Shared
from phalanx.kube.client import Client
from phalanx.kube.connection import Connection
from phalanx.kube.credentials import Credentials
from phalanx.kube.events import Events
from phalanx.kube.extender import HttpExtender
from phalanx.kube.informer import Informer
from phalanx.kube.lanes import Lane, Lanes
from phalanx.kube.lease import Elector
from phalanx.model import PODS
from phalanx.operator.driver import Driver
from phalanx.operator.metrics import Metrics, StateCollector
from phalanx.operator.reporting import Reporting, log_error


class Parts:
    """All of a scheduler, connected but not yet running. `stack` closes what must be closed."""

    def __init__(self, config: Config, credentials: Credentials, elect: bool, stack: AsyncExitStack) -> None:
        self.connection = connection = Connection(credentials)
        stack.push_async_callback(connection.close)
        self.lanes = lanes = Lanes(config.client_connection.qps, config.client_connection.burst)
        self.client = client = Client(connection, lanes)
        shared = Shared(
            client, Events(connection, lanes), Random(), log_error, parallelism=config.parallelism
        )
        for settings in config.extenders:
            extender = HttpExtender(settings, client, shared.cache)
            stack.push_async_callback(extender.close)
            extender.may_bind = lambda: time.monotonic() < connection.write_deadline
            shared.extenders = (*shared.extenders, extender)

        self.driver, self.metrics = Driver(), Metrics()
        self.reporting = Reporting(self.driver, self.metrics)
        self.engine = self.driver.engine = engine = Engine(
            config.profiles, shared, self.reporting, config.initial_backoff, config.max_backoff
        )
        self.reporting.attach(engine, connection, lanes)
        lanes.has_backlog = lambda: self.driver.is_behind
        engine.binder.is_congested = lambda: lanes.depth(Lane.BIND) > 0 or client.binds.paused >= WINDOW // 2
        client.binds.recheck = engine.binder.recheck

        self.informers = [Informer(connection, kind, engine) for kind in engine.kinds]
        self.pods = next(informer for informer in self.informers if informer.kind is PODS)
        self.ledgers = [each for each in self.informers if shared.cache.stores[each.kind].is_ledger]
        self.metrics.registry.register(StateCollector(engine, lanes, self.informers))
        self.elector = self._elector(config, credentials, stack) if elect else None

    def _elector(self, config: Config, credentials: Credentials, stack: AsyncExitStack) -> Elector:
        def lead_until(deadline: float) -> None:
            self.connection.write_deadline = deadline

        lead_until(-math.inf)
        own, election = Connection(credentials), config.leader_election
        stack.push_async_callback(own.close)
        namespace = election.resource_namespace or credentials.own_namespace or "kube-system"
        return Elector(own, election, namespace, lead_until)
