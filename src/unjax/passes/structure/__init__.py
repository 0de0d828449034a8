"""Gives a flat program back its functions, its loops and its containers.

| Pass | Makes |
|---|---|
| `outline` | A `call` of what one call of a Python function made |
| `worth` | Inlines again the calls that deserve no `def` |
| `roll` | A `repeat` of equations that come again and again |
| `containers` | One operand of the arrays that are leaves of one subtree |

None of them changes an equation that computes, so none can change a value.
"""
