CUARCH_CODE(source_without_target, "source-without-target", "A source of the existing build had no GPU target at all.")
