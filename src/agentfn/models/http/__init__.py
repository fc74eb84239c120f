"""One HTTP layer under all protocols: settings, keys, connections and time-outs."""
