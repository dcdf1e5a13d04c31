"""Starting runs from the app, and reading them there."""

import pytest

from optimizer.jobs.settings import QueriesSettings, StatusSettings
from optimizer.queries.paths import CentralPath
from optimizer.server.errors import Forbidden
from tests.support.places import write_files


def test_pages_get_the_settings_file_of_the_served_folder_and_no_other(routes, make_skill, tmp_path):
    service, root = routes.app.state.service, tmp_path / "root"
    skill, file = make_skill("ledger", parent=root / "skills"), root / "optimize-description.toml"
    write_files(tmp_path, {file.name: 'exclude = "ledger"', "root/central/ledger.json": "[]"})
    assert not service.settings_for(StatusSettings, root).origins
    file.symlink_to(tmp_path / file.name)
    assert not service.settings_for(StatusSettings, root).origins

    file.unlink()
    file.write_text('queries = "central"\ncolumn = ["query=ask"]\n[catalog]\naccept = ["b,a"]')
    status = service.settings_for(StatusSettings, root, listing=False)
    assert (status.paths, status.accept, status.listing, status.within) == ((root,), (("a", "b"),), False, root)
    own = service.settings_for(QueriesSettings, skill)
    assert (own.queries, own.column) == ((root / "central",), ("query=ask",))
    assert isinstance(own.queries[0], CentralPath)
    (root / "central/more.json").symlink_to(tmp_path / file.name)
    with pytest.raises(Forbidden):
        service.settings_for(QueriesSettings, skill)
