/* Targets written for IJON include a header of this name. The annotations are in <wayfuzz/ijon.h>. */
#include <wayfuzz/ijon.h>
