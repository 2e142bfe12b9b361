import pytest
import pytest_asyncio

from tests.lsp.editor import Editor


@pytest.fixture
async def start():
    """Starts servers of the test's own."""
    editors = []

    async def start(*folders, **settings):
        editors.append(await Editor.start(*folders, **settings))
        return editors[-1]

    yield start
    for editor in editors:
        await editor.stop()
        assert editor.errors == []


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def module_editor():
    editor = await Editor.start()
    yield editor
    await editor.stop()


@pytest_asyncio.fixture(loop_scope="module")
async def editor(module_editor):
    """One server for a module's tests, each of which has its own folder."""
    yield module_editor
    for buffer in list(module_editor.buffers.values()):
        if buffer.notebook is None:
            module_editor.close(buffer)
    errors = module_editor.errors
    module_editor.client.log_messages.clear()
    assert errors == []
