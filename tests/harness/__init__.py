"""How the tests start processes quickly, and make sure that none is left behind."""
