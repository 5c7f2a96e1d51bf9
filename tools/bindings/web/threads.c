/* In the module with threads, the library counts as many processors as JavaScript has started workers for. */
static int processors = 1;

void regio_web_set_processors(int count) { processors = count; }

int emscripten_num_logical_cores(void) { return processors; }
