"""Random choices, and the few names that they are made from, so that rules and objects often meet."""

from random import Random

from phalanx.model import HOSTNAME_LABEL, ZONE_LABEL
from phalanx.testing import GPU

NAMESPACES = ("default", "red", "blue")
NAMESPACE_LABELS = {"team": ("x", "y")}
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back"), "rev": ("1", "2")}
NODE_LABELS = {ZONE_LABEL: ("a", "b", "c"), "rack": ("r1", "r2", ""), "cores": ("4", "16", "064", "many")}
TOPOLOGY_KEYS = (HOSTNAME_LABEL, HOSTNAME_LABEL, ZONE_LABEL, ZONE_LABEL, "rack")
TAINT_KEYS = ("dedicated", "spot", "old")
TAINT_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule")
IMAGE_MEBIBYTES = {"app:1": 900, "big:latest": 2500, "host:5000/tool:latest": 400, "tiny:2": 30}
FPGA, HUGE_PAGES = "example.com/fpga", "hugepages-2Mi"
RESOURCES = ("cpu", "memory", "ephemeral-storage", GPU, FPGA, HUGE_PAGES)
# The lowest adds nothing to a sum of priorities, and so lets the number of victims decide.
PRIORITIES = (-(2**31), 0, 10, 20, 1000)
OWNER_KINDS = {"ReplicationController": "v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}


class Dice(Random):
    def chance(self, probability):
        return self.random() < probability

    def one(self, *options):
        return self.choice(options)

    def some(self, options, least, most):
        return self.sample(list(options), self.randint(least, min(most, len(options))))

    def several(self, make, least, most):
        return [make() for _ in range(self.randint(least, most))]

    def labels(self, vocabulary, probability):
        return {key: self.choice(values) for key, values in vocabulary.items() if self.chance(probability)}

    def requirement(self, vocabulary):
        key = self.choice(list(vocabulary))
        operator = self.one("In", "In", "NotIn", "Exists", "DoesNotExist")
        values = self.some(vocabulary[key], 1, 2) if operator.endswith("In") else None
        return {"key": key, "operator": operator, "values": values}

    def exact_selector(self, vocabulary=POD_LABELS):
        key = self.choice(list(vocabulary))
        return {key: self.choice(vocabulary[key])}

    def selector(self, vocabulary=POD_LABELS):
        if self.chance(0.1):
            return self.one(None, {})
        if self.chance(0.6):
            return {"matchLabels": self.exact_selector(vocabulary)}
        return {"matchExpressions": self.several(lambda: self.requirement(vocabulary), 1, 2)}


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value
