"""The names that each snippet defines in its own way. `snippets/definitions.py` writes them."""

from typing import Any

# The subject's own functions.
take: Any = None  # take(obj) has the consumer import an object, whether or not it returns an array
operation: Any = None  # the function inside `sums`, `fills` or `copies`
read: Any = None
reallocate: Any = None
make: Any = None  # make(values), with a stream if it needs one

# The finding's case.
ATTRIBUTE: Any = None  # the name of the array interface that the rule is about
sample: Any = None  # sample(offset) is a new NumPy array of the case
allocate: Any = None  # allocate(nbytes) is zeroed memory for that array

# For a producer.
new_array: Any = None  # new_array() is a new array of the library's
true_values: Any = None  # true_values(array) is what such an array holds
watch: Any = None  # watch(array) exports it, and gives a function that describes that export as a dict
values_at: Any = None  # values_at(keys) is a copy of what an array interface describes, wherever that lies

# For a consumer.
offer: Any = None  # offer(values, **changes) is a plain producer of the finding's protocol
offer_as_in_the_case: Any = None  # the same, with whatever sets the finding's scenario apart
PROBLEM: Any = None  # what accepting the scenario means, if it is illegal
check_import: Any = None  # check_import(producer, values) has the consumer use a producer of those values
