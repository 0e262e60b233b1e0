"""Installs the Helm chart on a real Kubernetes API server, which validates strictly. There is no node, so no pod runs.

    python tests/packaging/chart.py

It needs etcd, kube-apiserver, kubectl, helm and openssl on the path, and starts the first two on loopback.
"""

import json
import os
import secrets
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import PROJECT, eventually, free_port, run

CHART = PROJECT / "integration/helm"
METRICS = '\n[metrics]\naddress = "0.0.0.0:9000"\n'


@contextmanager
def api_server(folder):
    etcd, peers, port, token = free_port(), free_port(), free_port(), secrets.token_hex()
    etcd, peers, key = f"http://127.0.0.1:{etcd}", f"http://127.0.0.1:{peers}", folder / "key.pem"
    run("openssl", "genrsa", "-out", key)
    (folder / "tokens").write_text(f"{token},test,test,system:masters\n")
    store = [f"--data-dir={folder}/etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    server = [
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=test",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for command in (["etcd", *store, f"--listen-peer-urls={peers}"], ["kube-apiserver", *server]):
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).kill)
        os.environ["KUBECONFIG"] = str(folder / "kubeconfig")
        cluster = [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={folder}/apiserver.crt"]
        run("kubectl", "config", "set-cluster", "test", *cluster)
        run("kubectl", "config", "set-credentials", "test", f"--token={token}")
        run("kubectl", "config", "set-context", "test", "--cluster=test", "--user=test", "--namespace=logs")
        run("kubectl", "config", "use-context", "test")
        ready = ["kubectl", "get", "--raw", "/readyz"]
        try:
            eventually(
                "the API server", lambda: subprocess.run(ready, check=False, stderr=log, stdout=log).returncode == 0
            )
        except TimeoutError:
            print((folder / "log").read_text())
            raise
        yield


def install(release, values):
    """Installs or upgrades a release, and gives its StatefulSet's spec."""
    arguments = [release, CHART, "--values", "-"]
    manifests = run("helm", "template", *arguments, input=json.dumps(values))
    create = ["kubectl", "create", "--namespace=strict", "--dry-run=server", "--validate=strict"]
    run(*create, "--warnings-as-errors", "-f", "-", input=manifests)
    run("helm", "upgrade", "--install", *arguments, input=json.dumps(values))
    found = run("kubectl", "get", "statefulset", "-l", f"app.kubernetes.io/instance={release}", "-o", "json")
    return json.loads(found)["items"][0]["spec"]


def ports(spec):
    return {port["name"]: port["containerPort"] for port in spec["template"]["spec"]["containers"][0]["ports"]}


def installs():
    run("kubectl", "create", "namespace", "logs")
    run("kubectl", "create", "namespace", "strict")
    run("kubectl", "label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted")
    usual = install("streamsort", {})
    assert ports(usual) == {"source": 6000, "metrics": 9598}
    # With these names, the volume is data-streamsort-0, as it was under the manifest that the chart replaces.
    assert (usual["serviceName"], usual["volumeClaimTemplates"][0]["metadata"]["name"]) == ("streamsort", "data")

    otlp = 'Data-Dir = "journal"\n[Source]\ntype = "otlp"\naddress = "[::]:4317"\nHTTP_address = "0.0.0.0:4318"'
    changed = install(
        "streamsort",
        {
            "config": "\ufeff" + (otlp + METRICS).replace("\n", "\r\n"),
            "image": {"repository": "example.org/streamsort", "tag": "1"},
            "imagePullSecrets": [{"name": "pull"}],
            "env": {"COUNT": "7", "TEXT": 'a: "b"\n# c'},
            "envFrom": [{"secretRef": {"name": "tokens"}}],
            "extraVolumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
            "extraVolumeMounts": [{"name": "tls", "mountPath": "/etc/tls"}],
            "podAnnotations": {"a": "b"},
            "nodeSelector": {"disk": "ssd"},
            "tolerations": [{"operator": "Exists"}],
        },
    )
    assert ports(changed) == {"source": 4317, "source-http": 4318, "metrics": 9000}
    assert {"name": "TEXT", "value": 'a: "b"\n# c'} in changed["template"]["spec"]["containers"][0]["env"]
    checksums = {spec["template"]["metadata"]["annotations"]["checksum/config"] for spec in (usual, changed)}
    assert len(checksums) == 2

    group = (PROJECT / "config-examples/kafka-group.toml").read_text().split("[metrics]")[0]
    workers = install("workers", {"config": group + METRICS, "replicaCount": 3})
    assert (ports(workers), workers["replicas"]) == ({"metrics": 9000}, 3)
    assert "volumeClaimTemplates" not in workers


def refusals():
    for values, cause in [
        ({"config": "[source"}, "not valid TOML"),
        ({"config": 'data_dir = "journal"'}, "no [metrics]"),
        ({"config": '[source]\naddress = "127.0.0.1:6000"' + METRICS}, "nothing outside the pod"),
        ({"config": '[source]\naddress = "${LISTEN}"' + METRICS}, "whose port"),
        ({"config": 'data_dir = "/data"' + METRICS}, "may not be on the pod's volume"),
        ({"config": 'data_dir = "../x"' + METRICS}, "may not be on the pod's volume"),
        ({"config": 'data_dir = "${DATA:-/data}"' + METRICS}, "may not be on the pod's volume"),
        ({"env": {"COUNT": 1000000}}, "COUNT"),
        ({"replicas": 2}, "replicas"),
    ]:
        command = ["helm", "template", CHART, "--values", "-"]
        outcome = subprocess.run(command, input=json.dumps(values), text=True, capture_output=True, check=False)
        assert outcome.returncode != 0 and cause in outcome.stderr, (values, outcome.stderr)


run("helm", "lint", "--strict", CHART)
refusals()
with tempfile.TemporaryDirectory() as name, api_server(Path(name)):
    installs()
print("chart: ok")
