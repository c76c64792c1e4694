import pytest

from phalanx.config import ConfigError
from tests.config.documents import load, table, with_args, with_plugins

PLUGINS = "profiles[0].plugins"
ARGS = "profiles[0].pluginConfig[0].args"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
OLDEST = "plugins: {queueSort: {enabled: [{name: Oldest}], disabled: [{name: '*'}]}}"

REFUSALS = {
    "another kind": ("{kind: ConfigMap, data: {}}", "kind", "got 'ConfigMap'"),
    "an old version": ("apiVersion: kubescheduler.config.k8s.io/v1beta3", "apiVersion", "k8s.io/v1, got"),
    "a misspelt field": ("profile: []", "profile", "did you mean profiles?"),
    "a misspelt field with no value": ("paralelism: null", "paralelism", "did you mean parallelism?"),
    "a misspelt ignored field": ("enableProfilng: true", "enableProfilng", "did you mean enableProfiling?"),
    "a field like no other": ("zzz: 1", "zzz", "expected one of apiVersion, kind, parallelism"),
    "a bad ignored value": ("percentageOfNodesToScore: 101", "percentageOfNodesToScore", "<= 100"),
    "no parallelism": ("parallelism: 0", "parallelism", ">= 1"),
    "a quoted number": ("parallelism: '4'", "parallelism", "expected `int`, got `str`"),
    "backoffs the wrong way round": ("podInitialBackoffSeconds: 11", "podMaxBackoffSeconds", "10 is less"),
    "a rate that is no number": ("clientConnection: {qps: .nan}", "clientConnection.qps", "expected"),
    "a duration with no unit": ("leaderElection: {retryPeriod: 2}", "leaderElection.retryPeriod", "15s"),
    "a negative duration": ("leaderElection: {retryPeriod: -2s}", "leaderElection.retryPeriod", "'-2s'"),
    "a Lease that ends before it is renewed": (
        "leaderElection: {leaseDuration: 9s}",
        "leaderElection",
        "(9s)",
    ),
    "no time to retry a renewal": ("leaderElection: {retryPeriod: 9s}", "leaderElection", "retryPeriod (9s)"),
    "a name that no Lease can have": (
        "leaderElection: {resourceName: My_Lease}",
        "leaderElection",
        "DNS name",
    ),
    "a name that no namespace can have": (
        "leaderElection: {resourceNamespace: a.b}",
        "leaderElection",
        "DNS label",
    ),
    "another lock": ("leaderElection: {resourceLock: endpoints}", "leaderElection", "must be leases"),
    "profiles that are no list": ("profiles: {schedulerName: a}", "profiles", "expected `array`"),
    "two profiles of one name": ("profiles: [{}, {}]", "profiles[1].schedulerName", "phalanx is already"),
    "an empty name": ("profiles: [{schedulerName: ''}]", "profiles[0].schedulerName", "length >= 1"),
    "a name that reads as a boolean": (
        "profiles: [{schedulerName: no}]",
        "profiles[0].schedulerName",
        "quotes",
    ),
    "a misspelt point": (with_plugins("prefilter: {}"), f"{PLUGINS}.prefilter", "did you mean preFilter?"),
    "a misspelt list": (with_plugins("score: {enable: []}"), f"{PLUGINS}.score.enable", "mean enabled?"),
    "a misspelt plugin": (
        with_plugins("multiPoint: {enabled: [{name: CoScheduling}]}"),
        f"{PLUGINS}.multiPoint.enabled[0].name",
        "did you mean Coscheduling?",
    ),
    "a misspelt disabled plugin": (
        with_plugins("score: {disabled: [{name: ImageLocalty}]}"),
        f"{PLUGINS}.score.disabled[0].name",
        "did you mean ImageLocality?",
    ),
    "a plugin whose rule would go unenforced": (
        with_plugins("filter: {enabled: [{name: NodeResourceTopologyMatch}]}"),
        f"{PLUGINS}.filter.enabled[0].name",
        "not part of Phalanx",
    ),
    "a plugin at a point that it does not serve": (
        with_plugins("score: {enabled: [{name: NodeUnschedulable}]}"),
        f"{PLUGINS}.score.enabled[0].name",
        "it runs at filter",
    ),
    "a plugin listed twice": (
        with_plugins("filter: {enabled: [{name: Rack}, {name: Rack}]}"),
        f"{PLUGINS}.filter.enabled[1].name",
        "already listed",
    ),
    "a negative weight": (
        with_plugins("score: {enabled: [{name: Rack, weight: -1}]}"),
        f"{PLUGINS}.score.enabled[0].weight",
        ">= 0",
    ),
    "two sorters": (
        with_plugins("queueSort: {enabled: [{name: Oldest}]}"),
        f"{PLUGINS}.queueSort",
        "found PrioritySort and Oldest",
    ),
    "no sorter": (
        with_plugins("multiPoint: {disabled: [{name: PrioritySort}]}"),
        f"{PLUGINS}.queueSort",
        "none",
    ),
    "no binder": (with_plugins("bind: {disabled: [{name: '*'}]}"), f"{PLUGINS}.bind", "at least one"),
    "profiles with different sorters": (
        f"profiles: [{{schedulerName: a}}, {{{OLDEST}}}]",
        "profiles[1].plugins.queueSort",
        "share one queue",
    ),
    "profiles with different arguments to the sorter": (
        f"profiles: [{{schedulerName: a, {OLDEST}}}, "
        f"{{{OLDEST}, pluginConfig: [{{name: Oldest, args: {{kind: queued}}}}]}}]",
        "profiles[1].plugins.queueSort",
        "share one queue",
    ),
    "arguments given twice": (
        "profiles: [{pluginConfig: [{name: Rack}, {name: Rack}]}]",
        "profiles[0].pluginConfig[1].name",
        "already listed",
    ),
    "arguments to a misspelt plugin": (
        with_args("NodeResourceFit", ""),
        "profiles[0].pluginConfig[0].name",
        "did you mean NodeResourcesFit?",
    ),
    "arguments to a plugin that takes none": (with_args("NodeName", "x: 1"), f"{ARGS}.x", "none is expected"),
    "a misspelt strategy": (
        with_args("NodeResourcesFit", "scoringStrategy: {type: MostAlocated}"),
        f"{ARGS}.scoringStrategy.type",
        "did you mean MostAllocated?",
    ),
    "an argument out of range": (
        with_args("NodeResourcesFit", "scoringStrategy: {resources: [{name: cpu, weight: 101}]}"),
        f"{ARGS}.scoringStrategy.resources[0].weight",
        "<= 100",
    ),
    "arguments that the plugin itself refuses": (
        with_args("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"),
        f"{ARGS}.scoringStrategy",
        "needs requestedToCapacityRatio.shape",
    ),
    "a misspelt field in a struct that pods use too": (
        with_args(
            "NodeAffinity", f"addedAffinity: {{{PREFERRED}: [{{preference: {{matchExpression: []}}}}]}}"
        ),
        f"{ARGS}.addedAffinity.{PREFERRED}[0].preference.matchExpression",
        "did you mean matchExpressions?",
    ),
    "a misspelt argument of an absent plugin": (
        with_args("VolumeBinding", "bindTimeout: 5"),
        f"{ARGS}.bindTimeout",
        "did you mean bindTimeoutSeconds?",
    ),
    "a field in the wrong case": (
        "extenders: [{enableHttps: true}]",
        "extenders[0].enableHttps",
        "enableHTTPS?",
    ),
    "a scoring extender with no weight": (
        "extenders: [{prioritizeVerb: p}]",
        "extenders[0].weight",
        "positive",
    ),
    "two binding extenders": (
        "extenders: [{bindVerb: b}, {bindVerb: b}]",
        "extenders[1].bindVerb",
        "only one",
    ),
    "an extender that manages cpu": (
        "extenders: [{managedResources: [{name: cpu}]}]",
        "extenders[0].managedResources[0].name",
        "not an extended resource",
    ),
    "a resource with a space in its name": (
        "extenders: [{managedResources: [{name: a.io/b c}]}]",
        "extenders[0].managedResources[0].name",
        "not an extended resource",
    ),
    "a resource that two extenders manage": (
        "extenders: [{managedResources: [{name: a.io/b}]}, {managedResources: [{name: a.io/b}]}]",
        "extenders[1].managedResources[0].name",
        "already listed",
    ),
    "PEM that is not in base64": (
        "extenders: [{tlsConfig: {caData: '-----BEGIN'}}]",
        "extenders[0].tlsConfig.caData",
        "base64",
    ),
    "a CA that would not be checked": (
        "extenders: [{tlsConfig: {insecure: true, caFile: ca.pem}}]",
        "extenders[0].tlsConfig",
        "insecure cannot",
    ),
}


@pytest.mark.parametrize(("text", "path", "advice"), table(REFUSALS))
def test_a_fault_is_reported_at_its_path(text, path, advice):
    with pytest.raises(ConfigError) as raised:
        load(text)
    where, _, problem = str(raised.value).partition(": ")
    assert where == path
    assert advice in problem
