// Every finding code: CUARCH_CODE(identifier, public name, meaning). The docs are checked against it.
#include "util/codes/audit.inc"
#include "util/codes/doctor.inc"
#include "util/codes/init.inc"
#include "util/codes/plan.inc"
#include "util/codes/release.inc"
