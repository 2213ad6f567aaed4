"""The checks behind `capsift doctor`, which tests what capsift depends on and suggests a fix for each problem."""
