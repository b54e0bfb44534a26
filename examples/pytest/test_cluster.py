"""Tests on the official Python client. Run them in this folder, as root so that exec has a container to enter:

    pip install -r requirements.txt
    coracle run -- pytest
"""
import pytest
from kubernetes import client, config, dynamic, watch
from kubernetes.client.rest import ApiException
from kubernetes.stream import stream

PATIENCE = 120


@pytest.fixture(scope="session", autouse=True)
def kubeconfig():
    """Reads the KUBECONFIG that `coracle run` has set."""
    config.load_kube_config()


@pytest.fixture
def namespace():
    """One for each test. It is really deleted afterwards, with everything in it."""
    core = client.CoreV1Api()
    name = core.create_namespace({"metadata": {"generateName": "test-"}}).metadata.name
    until(core.list_namespaced_service_account, name, holds=lambda event: True)
    yield name
    marked = core.read_namespace(name).metadata.resource_version
    core.delete_namespace(name)
    until(core.list_namespace, field_selector=f"metadata.name={name}", resource_version=marked,
          holds=lambda event: event["type"] == "DELETED")


def until(list_objects, *arguments, holds, **options):
    for event in watch.Watch().stream(list_objects, *arguments, timeout_seconds=PATIENCE, **options):
        if holds(event):
            return event["object"]
    pytest.fail(f"no such event came within {PATIENCE} s")


def apply(manifest, namespace, manager):
    api = dynamic.DynamicClient(client.ApiClient())
    resource = api.resources.get(api_version=manifest["apiVersion"], kind=manifest["kind"])
    return api.server_side_apply(resource, manifest, namespace=namespace, field_manager=manager)


def deployment(replicas):
    container = {"name": "main", "image": "busybox:1.36", "command": ["sleep", "1d"]}
    pod = {"terminationGracePeriodSeconds": 0, "containers": [container]}
    template = {"metadata": {"labels": {"app": "sleeper"}}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "sleeper"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "sleeper"}, "spec": spec}


def test_a_watch_sees_a_deployment_become_available(namespace):
    apply(deployment(replicas=2), namespace, "tests")
    seen = until(client.AppsV1Api().list_namespaced_deployment, namespace,
                 holds=lambda event: event["object"].status.available_replicas == 2)
    assert {condition.type: condition.status for condition in seen.status.conditions}["Available"] == "True"


def test_exec_runs_a_command_in_a_pod(namespace):
    apply(deployment(replicas=1), namespace, "tests")
    core = client.CoreV1Api()
    pod = until(core.list_namespaced_pod, namespace, holds=lambda event: event["object"].status.phase == "Running")
    said = stream(core.connect_get_namespaced_pod_exec, pod.metadata.name, namespace, command=["hostname"], stdout=True)
    assert said.strip() == pod.metadata.name


def test_apply_refuses_a_field_of_another_manager(namespace):
    apply(deployment(replicas=0), namespace, "first")
    with pytest.raises(ApiException) as refusal:
        apply(deployment(replicas=1), namespace, "second")
    assert refusal.value.status == 409 and "first" in str(refusal.value.body)
