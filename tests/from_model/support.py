import json

import numpy as np

SHORT = "fit: {chains: 1, iter_warmup: 150, iter_sampling: 150}\n"


def write(project, model, data, more="mode: posterior\n" + SHORT):
    project.write("m.stan", model)
    project.write("d.json", json.dumps({name: np.asarray(value).tolist() for name, value in data.items()}))
    return f"model: m.stan\ndata: d.json\nsimulator: from_model\nalpha: 0.001\n{more}\n"


def arm_of(plan):
    ((_, arm),) = plan.record.arms()
    return arm
