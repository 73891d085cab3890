/* The native half of rotation.py: goes down one of many paths through many functions, and times what it does there. */
#include <execinfo.h>

#include "launching.h"

#define FUNCTIONS 512
#define CALLS_IN_FUNCTION 4
#define MAX_FRAMES 256

/* rotation.py has these too. */
enum action {
	COUNT_FRAMES,
	TIME_NOTHING,
	TIME_BACKTRACE,
	TIME_LAUNCH,
};

struct descent {
	uint64_t path;
	int depth;
	enum action action;
	int64_t result;
};

static void (*const functions[FUNCTIONS])(struct descent *);
static CUfunction kernel;

static FRAME void act(struct descent *descent)
{
	void *frames[MAX_FRAMES];
	if (descent->action == COUNT_FRAMES) {
		descent->result = backtrace(frames, MAX_FRAMES);
		return;
	}
	int64_t start_ns = standin_now_ns(CLOCK_MONOTONIC);
	if (descent->action == TIME_BACKTRACE)
		backtrace(frames, MAX_FRAMES);
	else if (descent->action == TIME_LAUNCH)
		CHECK(cudaLaunchKernel(kernel, ONE, ONE, (void *[]){ &(int64_t){ 1000 } }, 0, NULL));
	descent->result = standin_now_ns(CLOCK_MONOTONIC) - start_ns;
}

static FRAME void (*choose_next(struct descent *descent))(struct descent *)
{
	descent->path = descent->path * 6364136223846793005 + 1442695040888963407;
	return descent->depth-- ? functions[(descent->path >> 32) % FUNCTIONS] : act;
}

/* Each has a frame of its own size, and several places that call. The labels keep those from being merged. */
#define CALL(place)                                \
	case place:                                \
		next(descent);                     \
		__asm__ volatile("" ::"i"(place)); \
		break;
#define DEFINE(number)                                                 \
	static FRAME void function_##number(struct descent *descent)   \
	{                                                              \
		char room[8 + 0##number * 37 % 400];                   \
		__asm__ volatile("" ::"r"(room) : "memory");           \
		void (*next)(struct descent *) = choose_next(descent); \
		switch ((descent->path >> 48) % CALLS_IN_FUNCTION) {   \
			CALL(0) CALL(1) CALL(2) CALL(3)                \
		}                                                      \
	}
#define LIST(number) function_##number,
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) \
	EIGHT(X, n##0)   \
	EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#ifdef __clang_analyzer__
#define ALL(X) X(0) /* the linter would take seconds over the rest */
#else
#define ALL(X)           \
	SIXTY_FOUR(X, 0) \
	SIXTY_FOUR(X, 1) \
	SIXTY_FOUR(X, 2) SIXTY_FOUR(X, 3) SIXTY_FOUR(X, 4) SIXTY_FOUR(X, 5) SIXTY_FOUR(X, 6) SIXTY_FOUR(X, 7)
#endif
ALL(DEFINE)
static void (*const functions[FUNCTIONS])(struct descent *) = { ALL(LIST) };

void rotation_start(void);
void rotation_start(void)
{
	CUmodule module;
	CHECK(cuInit(0));
	CHECK(cuModuleLoadData(&module, ""));
	kernel = function_in(module, "saxpy");
}

/* Acts below `depth` more frames, which `path` chooses. Answers with the frames, or the nanoseconds. */
int64_t rotation_descend(int path, int depth, enum action action);
int64_t rotation_descend(int path, int depth, enum action action)
{
	struct descent descent = { path, depth, action };
	choose_next (&descent)(&descent);
	return descent.result;
}
