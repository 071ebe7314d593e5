/* Targets written for FuzzFactory include this header for the reducers' names, which are in <waypoints.h>. */
#include <waypoints.h>
