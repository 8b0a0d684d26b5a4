import pytest


@pytest.fixture(params=["_warm_project", "_warm_server"], ids=["local", "http"])
def either(request):
    """A project with no files, asked in this process and then over HTTP."""
    project = request.getfixturevalue(request.param)
    project.empty()
    return project
