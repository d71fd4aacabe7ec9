"""Model files: a zip of a JSON description and arrays, which loads without running its code.

`description` turns objects into JSON and back, `names` lists what a file may name, and `archive`
reads and writes the zip. They are imported on first use, to keep `import fastml` quick.
"""

import os
from typing import IO, Any

File = str | os.PathLike[str] | IO[bytes]


def save(model: Any, path: File) -> None:
    """Write a model to a file that `load` opens, in this release and every later one.

    An existing file is replaced in one step at the end, so an error, a kill or a full disk leaves
    it whole.

    Parameters
    ----------
    model : estimator, or a list or dict of them
        Any of fastml's estimators, pipelines and searches, fitted or not.
    path : str, path or binary file

    Raises
    ------
    TypeError
        If the model holds a function or an object that a file cannot name, such as a lambda or
        another library's estimator. The message says which, and where.

    Examples
    --------
    >>> import io, fastml
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> fastml.save(model, file := io.BytesIO())
    >>> fastml.load(file).predict([[1]]).tolist()
    ['yes']
    """
    from fastml._files import archive, description

    if isinstance(model, str | os.PathLike) or hasattr(model, "write"):
        raise TypeError(f"save takes the model first and then the path; its model is {model!r}.")
    archive.write(path, *description.describe(model))


def load(path: File) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str, path or binary file

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or needs a newer release.
    """
    from fastml._files import archive, description

    return archive.read(path, description.rebuild)
