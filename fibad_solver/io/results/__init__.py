"""Writers of results, and the JSON format of saved results."""
