"""Programs that show one finding with nothing but the library, NumPy and ctypes.

A snippet has two halves. The subject's functions are imported or copied out of their file (`subject_source`).
The other half is a function from `recipes/` that imitates the rule, with the helpers that it calls
(`catalogue`) and the finding's own case (`definitions`). `compose` joins them in the worker, where the
subject is loaded. Since a recipe is only an imitation, `confirm` runs the snippet, and one that does not show
the fault is not offered.
"""
