/* A name by which targets ask for IJON's annotations. */
#include <wayfuzz/ijon.h>
