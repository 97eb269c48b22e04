"""The calls that the library may make. Jenkins' script-security plugin allows each of them by default.

Look a call up in that plugin's lists before adding it here: they go by overload, so that `String.findAll` is allowed
with a closure and refused without one.
"""

import re

ALLOWED = {
    r"static:\S+": "isInstance",
    r"static:\S+ScriptBytecodeAdapter": r"compare\w+|asType",
    r"static:\S+GStringImpl": "new",
    r"static:groovy.json.JsonOutput": "toJson java.lang.String",
    r"static:java.lang.Integer": "toString java.lang.Integer java.lang.Integer|parseInt java.lang.String",
    r"static:java.lang.Math": "min java.lang.Integer java.lang.Integer",
    r"java.lang.String": "contains|endsWith|find|hashCode|length|matches|plus|replace|replaceAll|replaceFirst"
    "|startsWith|substring|take|toLowerCase|toString|tokenize|trim",
    r"\S+GStringImpl": "plus|toString",
    r"java.lang.Integer": "div|minus|next|plus|previous|toString",
    r"java.util.(ArrayList|LinkedHashSet|LinkedHashMap\$LinkedKeySet)": "add|addAll|any|collect|contains|drop|every"
    "|find|findAll|getAt|join|minus|plus|remove|size|take|toString",
    r"java.util.LinkedHashMap": "containsKey|containsValue|each|getAt|keySet|plus|putAll|putAt",
    r"\S+Exception": r"\.message",
    r"Build": r"\.buildVariables|\.description|\.number|"
    r"\.(next|previous|previousCompleted)Build|getBuildCauses",
}


def refused(calls):
    """Each call reads "receiver method argument...", with classes for the receiver and the arguments."""
    return [call for call in calls if not any(re.match(f"{of} ({names})( |$)", call) for of, names in ALLOWED.items())]
