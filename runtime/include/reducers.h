/* FuzzFactory has its reducers' names here. */
#include <waypoints.h>
