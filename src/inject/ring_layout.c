/*
 * Version 1 of the ring, as libraries that are already running write it. A change that fails here would make a newer
 * reader misread them: add a line for what is new, and change none. tests/system/test_ring_versions.py reads such
 * rings.
 */
#include "inject/gate_protocol.h"
#include "inject/ring.h"
#include "inject/shim.h"
#include "unwind/python_lines.h"

#define FROZEN(condition) _Static_assert(condition, "libraries and readers of different ages share this")
#define IS(name, size) (sizeof(struct name) == (size))
#define AT(name, field, offset) (offsetof(struct name, field) == (offset))

FROZEN(IS(ring_identity, 48) && AT(ring_identity, magic, 0) && AT(ring_identity, version, 8) &&
       AT(ring_identity, capacity_bytes, 12) && AT(ring_identity, nonce, 16) && AT(ring_identity, process_name, 24) &&
       AT(ring_identity, kind, 40) && AT(ring_identity, main_thread, 44));
FROZEN(IS(ring_control, 8192) && AT(ring_control, head, 64) && AT(ring_control, problem, 128) &&
       AT(ring_control, is_closed, 136) && AT(ring_control, ticks, 140) && AT(ring_control, flushes_done, 144) &&
       AT(ring_control, mode, 148) && AT(ring_control, stopped_ns, 152) && AT(ring_control, resumed_ns, 160) &&
       AT(ring_control, stop_reason, 168) && AT(ring_control, devices_state, 172) && AT(ring_control, has_pcs, 176) &&
       AT(ring_control, losses, 192) && AT(ring_control, tail, 320) && AT(ring_control, owner, 328) &&
       AT(ring_control, heartbeat_ns, 336) && AT(ring_control, epoch, 344) && AT(ring_control, flushes_asked, 348) &&
       AT(ring_control, wanted_mode, 352) && AT(ring_control, stack_budget, 356) &&
       AT(ring_control, wants_spans, 360) && AT(ring_control, sample_hz, 364) && AT(ring_control, wants_waits, 368) &&
       AT(ring_control, wants_pcs, 372) && AT(ring_control, environment, 512) && AT(ring_control, devices, 2048) &&
       AT(ring_control, open_waits, 2048));
FROZEN(IS(ring_device, 96) && AT(ring_device, index, 16) && AT(ring_device, model, 20));
FROZEN(IS(ring_open_wait, 24) && AT(ring_open_wait, stack, 8) && AT(ring_open_wait, thread, 16) &&
       AT(ring_open_wait, call, 20) && AT(ring_open_wait, kind, 22));
FROZEN(IS(ring_header, 16) && AT(ring_header, size_bytes, 8) && AT(ring_header, type, 12));
FROZEN(IS(ring_call, 32) && AT(ring_call, stack, 8) && AT(ring_call, correlation, 16) && AT(ring_call, thread, 20) &&
       AT(ring_call, flags, 24) && AT(ring_call, weight, 26) && AT(ring_call, domain, 28) && AT(ring_call, id, 30));
FROZEN(IS(ring_return, 16) && AT(ring_return, thread, 8) && AT(ring_return, flags, 12));
FROZEN(IS(ring_work, 56) && AT(ring_work, end_ns, 8) && AT(ring_work, name, 16) && AT(ring_work, bytes, 16) &&
       AT(ring_work, correlation, 24) && AT(ring_work, runtime_correlation, 28) && AT(ring_work, stream, 32) &&
       AT(ring_work, device, 36) && AT(ring_work, kind, 40) && AT(ring_work, direction, 41) &&
       AT(ring_work, source, 42) && AT(ring_work, destination, 43) && AT(ring_work, grid_x, 44) &&
       AT(ring_work, grid_y, 48) && AT(ring_work, grid_z, 50));
FROZEN(IS(ring_range, 24) && AT(ring_range, end_ns, 8) && AT(ring_range, thread, 16));
FROZEN(IS(ring_sample, 32) && AT(ring_sample, stack, 8) && AT(ring_sample, cpu_ns, 16) && AT(ring_sample, thread, 24));
FROZEN(IS(ring_wait, 40) && AT(ring_wait, end_ns, 8) && AT(ring_wait, stack, 16) && AT(ring_wait, blocked_ns, 24) &&
       AT(ring_wait, thread, 32) && AT(ring_wait, call, 36) && AT(ring_wait, kind, 38));
FROZEN(IS(ring_cpu_clock, 24) && AT(ring_cpu_clock, cpu_ns, 8) && AT(ring_cpu_clock, moment, 16));
FROZEN(IS(ring_pc_samples, 48) && AT(ring_pc_samples, cubin, 8) && AT(ring_pc_samples, function, 16) &&
       AT(ring_pc_samples, reason, 24) && AT(ring_pc_samples, offset, 32) && AT(ring_pc_samples, device, 40) &&
       AT(ring_pc_samples, count, 44));
FROZEN(IS(ring_pc_failure, 8) && AT(ring_pc_failure, error, 0));
FROZEN(IS(ring_stack, 48) && AT(ring_stack, thread_name, 8) && AT(ring_stack, native_count, 24) &&
       AT(ring_stack, python_count, 26) && AT(ring_stack, native_end, 28) && AT(ring_stack, python_end, 30) &&
       AT(ring_stack, range_count, 32) && AT(ring_stack, was_searched, 36) && AT(ring_stack, kernel, 40));
FROZEN(IS(native_frame, 16) && AT(native_frame, sp, 8));
FROZEN(IS(python_item, 16) && AT(python_item, position, 8));
FROZEN(IS(ring_module, 32) && AT(ring_module, bias, 8) && AT(ring_module, address, 16) &&
       AT(ring_module, build_id_bytes, 24) && AT(ring_module, path_bytes, 28));
FROZEN(IS(ring_python_code, 40) && AT(ring_python_code, name.size_bytes, 8) &&
       AT(ring_python_code, name.width_bytes, 12) && AT(ring_python_code, file, 16) &&
       AT(ring_python_code, lines_bytes, 24) && AT(ring_python_code, first_line, 28) &&
       AT(ring_python_code, lines_format, 32));
FROZEN(IS(ring_kernel_name, 16) && AT(ring_kernel_name, size_bytes, 8));
FROZEN(IS(ring_pc_text, 16) && AT(ring_pc_text, size_bytes, 8));
FROZEN(IS(ring_cubin, 16) && AT(ring_cubin, size_bytes, 8) && AT(ring_cubin, offset, 12));
FROZEN(IS(gate_mark, 80) && AT(gate_mark, time_ns, 64) && AT(gate_mark, is_start, 72));

/* The last of each list, which moves if anything is put in or taken out before it. */
FROZEN(RING_CUBIN == 15 && RING_PROBLEM_NO_CALLBACKS == 11 && RING_LOSS_PCS_DISCARDED == 7 && RING_OF_HOST == 1 &&
       RING_HOST_LOSS_WITHDRAWN == 5 && RING_WAIT_GIL == 3 && RING_MODE_NO_READER == 3 && RING_DEVICES_READY == 2 &&
       RING_WORK_MEMSET == 2 && RING_AT_EXIT == 2 && WALK_BROKEN == 2 && PYTHON_LINES_STARTS == 2 &&
       SHIM_CANNOT_START == 6);
FROZEN(RING_CALL_LAUNCHES == 1 && RING_CALL_MAY_RUN_MANY == 2 && RING_CALL_MAY_RUN_NONE == 4 && RING_CALL_WAITS == 8 &&
       RING_CALL_FAILED == 16 && RING_CALL_IS_INNER == 32);
FROZEN(RING_CONTROL_BYTES == 8192 && RING_ALIGNMENT == 8 && RING_OWNER_INVITED == 1 && RING_WHOLE_BUDGET == 1000000);

/* What a reader accepts may only grow. */
FROZEN(RING_MIN_BYTES <= 256 << 10 && RING_MAX_BYTES >= 64 << 20 && RING_MAX_RECORD_BYTES >= 128 << 10 &&
       RING_MAX_NATIVE_FRAMES >= 1024 && RING_MAX_PYTHON_ITEMS >= 1024 && RING_MAX_TEXT_BYTES >= 16384 &&
       RING_MAX_BUILD_ID_BYTES >= 32 && RING_MAX_RANGES >= 64 && RING_MAX_CUBIN_BYTES >= 64 << 20);
