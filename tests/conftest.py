import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("PGM_CSA_DATA"):
        pytest.skip("PGM_CSA_DATA does not name the real data")
    return Path(os.environ["PGM_CSA_DATA"])
