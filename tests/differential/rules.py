"""Random placement rules, as pods and profiles state them."""

from tests.differential.dice import (
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    TAINT_EFFECTS,
    TAINT_KEYS,
    TOPOLOGY_KEYS,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NODE_NAMES = [f"node-{index}" for index in range(9)]
# The API server lets these through, and kube-scheduler cannot parse them.
_NOT_INTEGERS = ("few", "1.5", "9223372036854775808")
_NOT_LABEL_VALUES = ("-1", "+8")


def toleration(dice):
    effect = dice.one(None, None, *TAINT_EFFECTS)
    key = dice.one(None, "node.kubernetes.io/unschedulable", *TAINT_KEYS, *TAINT_KEYS)
    if key is None or dice.chance(0.5):
        return {"key": key, "operator": "Exists", "effect": effect}
    return {"key": key, "operator": dice.one(None, "Equal"), "value": dice.one("", "yes"), "effect": effect}


def node_affinity(dice, *, may_be_malformed):
    def terms(malformed):
        return dice.several(lambda: _node_term(dice, malformed if may_be_malformed else ()), 1, 3)

    preferred = [
        {"weight": dice.randint(1, 100), "preference": term}
        for term in terms(_NOT_INTEGERS + _NOT_LABEL_VALUES)
    ]
    required = {"nodeSelectorTerms": terms(_NOT_INTEGERS)}
    return dice.one({REQUIRED: required}, {PREFERRED: preferred}, {REQUIRED: required, PREFERRED: preferred})


def _node_term(dice, malformed):
    def expression():
        if dice.chance(0.7):
            return dice.requirement(NODE_LABELS)
        bound = dice.choice(malformed if malformed and dice.chance(0.25) else ("4", "10", "016", "64"))
        return {"key": "cores", "operator": dice.one("Gt", "Lt"), "values": [bound]}

    def field():
        operator = dice.one("In", "In", "NotIn")
        return {"key": "metadata.name", "operator": operator, "values": [dice.choice(NODE_NAMES)]}

    if dice.chance(0.3):
        return {"matchFields": dice.several(field, 1, 2), "matchExpressions": dice.several(expression, 0, 1)}
    return {"matchExpressions": dice.several(expression, 1, 2)} if dice.chance(0.93) else {}


def pod_affinity(dice, required_chance):
    def weighted():
        return {"weight": dice.randint(1, 100), "podAffinityTerm": _pod_term(dice)}

    if dice.chance(required_chance):
        required = [_pod_term(dice) for _ in range(dice.one(1, 1, 2))]
        return {REQUIRED: required, PREFERRED: dice.several(weighted, 0, 1)}
    return {PREFERRED: dice.several(weighted, 1, 2)}


def _pod_term(dice):
    term = {"topologyKey": dice.choice(TOPOLOGY_KEYS), "labelSelector": dice.selector()}
    if dice.chance(0.25):
        term["namespaces"] = dice.some(NAMESPACES, 1, 2)
    if dice.chance(0.25):
        term["namespaceSelector"] = _namespace_selector(dice) if dice.chance(0.7) else {}
    if dice.chance(0.25):
        term[dice.one("matchLabelKeys", "mismatchLabelKeys")] = _label_keys(dice, term["labelSelector"])
    return term


def _namespace_selector(dice):
    selector = dice.selector(NAMESPACE_LABELS)
    if selector and "matchExpressions" in selector:
        # True of every namespace. Without it, kube-scheduler misreads a selector made only of negations.
        selector["matchExpressions"].append({"key": "kubernetes.io/metadata.name", "operator": "Exists"})
    return selector


def spread_constraints(dice, *, with_selectors):
    kinds = [
        (key, when) for key in dict.fromkeys(TOPOLOGY_KEYS) for when in ("DoNotSchedule", "ScheduleAnyway")
    ]
    constraints = []
    for key, when in dice.some(kinds, 1, 3):
        selector = dice.selector() if with_selectors else None
        constraints.append(
            {
                "topologyKey": key,
                "whenUnsatisfiable": when,
                "maxSkew": dice.one(1, 1, 1, 2, 4),
                "minDomains": dice.one(None, None, 2, 3, 5) if when == "DoNotSchedule" else None,
                "nodeAffinityPolicy": dice.one(None, "Honor", "Ignore"),
                "nodeTaintsPolicy": dice.one(None, "Honor", "Ignore"),
                "labelSelector": selector,
                "matchLabelKeys": _label_keys(dice, selector) if dice.chance(0.3) else None,
            }
        )
    return constraints


def _label_keys(dice, selector):
    """The API server refuses a key that the selector has, and any key without a selector."""
    if selector is None:
        return None
    used = {*selector.get("matchLabels", ()), *(each["key"] for each in selector.get("matchExpressions", ()))}
    return dice.some([key for key in POD_LABELS if key not in used], 1, 2)
