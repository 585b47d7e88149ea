from fastpalm.ops.devices import devices as devices
from fastpalm.ops.devices import pick_device as pick_device
