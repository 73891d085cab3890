/* The loader maps this, finds that it needs what nothing has, and unmaps it again with no dlclose(). */
void nowhere(void);
void (*const needs)(void) = nowhere;
