import pytest

from slurm_tpu.gcp.links import Link, parse_link

POLICY = "regions/us-east5/resourcePolicies/n"


@pytest.mark.parametrize(
    ("text", "project"),
    [
        (f"https://www.googleapis.com/compute/v1/projects/p/{POLICY}", "p"),
        (f"https://compute.googleapis.com/compute/beta/projects/123/{POLICY}", "123"),
        (f"http://127.0.0.1:80/compute/v1/projects/example.com:p/{POLICY}", "example.com:p"),
        (f"//compute.googleapis.com/projects/example.com%3Ap/{POLICY}", "example.com:p"),
        (f"projects/global/{POLICY}", "global"),
        (POLICY, ""),
    ],
)
def test_every_form_of_a_link_names_the_same_resource(text, project):
    assert parse_link(text) == Link(project, "regions/us-east5", "resourcePolicies", "n")


@pytest.mark.parametrize(
    ("scope", "api"),
    [("locations/us-east5-a", "tpu"), ("zones/us-east5-a", "compute"), ("global", "compute")],
)
def test_the_scope_tells_the_api(scope, api):
    name = f"projects/p/{scope}/operations/operation-1"
    assert (parse_link(name).api, str(parse_link(name))) == (api, name)


@pytest.mark.parametrize(
    "text", ["", "n", "projects/p", "global/operations/..", f"{POLICY}?x=1", f"{POLICY}\n"]
)
def test_anything_else_is_not_a_link(text):
    assert parse_link(text) is None
