"""From a NetParameter to plain data: which layers run, how they connect, who needs gradients."""
