"""Prometheus metrics. Counters tell what this node has committed; gauges are read from the store."""

import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from sayso.core import lifecycle, limits
from sayso.core.lifecycle import Status
from sayso.core.verdict import Action
from sayso.service.context import Service
from sayso.store import outbox, request_lists
from sayso.store.transaction import Snapshot, Transaction

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""With this variable the library keeps counters in files, so that any worker of a node can sum them."""

_DECISION_BUCKETS = (1, 5, 15, 60, 300, 900, limits.HOUR, 4 * limits.HOUR, 24 * limits.HOUR)
_COUNTED = (*lifecycle.OPEN, Status.UNKNOWN)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._registry = registry = CollectorRegistry()
        self._verdicts = Counter("sayso_verdicts", "Calls, by verdict.", ["verdict"], registry=registry)
        self._failures = Counter(
            "sayso_notice_failures", "Failed attempts to send.", ["kind"], registry=registry
        )
        self._decisions = Histogram(
            "sayso_decision_seconds",
            "From a request to people's decision.",
            ["decision"],
            buckets=_DECISION_BUCKETS,
            registry=registry,
        )
        # A series that begins at zero shows its first increase.
        for metric, labels in (
            (self._verdicts, ("read", *Action)),
            (self._failures, ("notice", "webhook")),
            (self._decisions, (Status.APPROVED, Status.REJECTED)),
        ):
            for label in labels:
                metric.labels(label)
        if folder := os.environ.get(SHARED_FOLDER):
            self._registry = registry = CollectorRegistry()
            MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
        registry.register(self)
        service.after_commit.append(self._count)

    def exposition(self) -> bytes:
        self._service.unlogged.flush_if_possible()
        return generate_latest(self._registry)

    def _count(self, transaction: Transaction) -> None:
        for event, _, facts in transaction.events:
            subject, _, happening = event.partition(".")
            if event == "read.passed":
                self._verdicts.labels("read").inc()
            elif event == "request.created":
                self._verdicts.labels(facts["verdict"]).inc()
            elif event in ("notice.failed", "webhook.failed"):
                self._failures.labels(subject).inc()
            elif event == "request.rejected" or (event == "request.approved" and facts.get("voters")):
                waited = transaction.now - transaction.rows["request", facts["request"]].created_at
                self._decisions.labels(happening).observe(max(waited, 0))

    def collect(self) -> Iterator[Metric]:
        with self._service.read() as snapshot:
            gauges = list(_gauges(snapshot, self._service.clock()))
        yield from gauges


def _gauges(snapshot: Snapshot, now: float) -> Iterator[Metric]:
    queue = request_lists.depths(snapshot, _COUNTED)
    depth = GaugeMetricFamily("sayso_requests", "Requests that are open or unknown.", labels=["status"])
    for status in _COUNTED:
        depth.add_metric([status], queue.get(status, (0, now))[0])
    yield depth
    oldest = queue.get(Status.PENDING, (0, now))[1]
    yield GaugeMetricFamily("sayso_oldest_pending_seconds", "The longest wait.", max(now - oldest, 0))
    queued, retrying = outbox.counts(snapshot)
    yield GaugeMetricFamily("sayso_notices_queued", "Notices that have yet to be delivered.", queued)
    yield GaugeMetricFamily("sayso_notices_retrying", "Those of them that have failed before.", retrying)
    is_halted = snapshot.controls.halt is not None
    yield GaugeMetricFamily("sayso_writes_halted", "1 in a pause, or with no good policy.", int(is_halted))
