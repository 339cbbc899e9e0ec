"""Why a run takes as long as it does."""
