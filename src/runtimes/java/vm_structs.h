/* The tables in which HotSpot gives the offsets of its fields, the addresses of its variables and its types' sizes. */
#pragma once

#include "runtimes/target.h"
#include "symbols/elf_file.h"

/* Our name, then each `Type::field` that some version has it under. A bare type stands for its size. */
// clang-format off
#define VM_FIELDS(X) \
	X(interpreter, "AbstractInterpreter::_code") \
	X(queue_start, "StubQueue::_stub_buffer") \
	X(queue_limit, "StubQueue::_buffer_limit") \
	X(queue_end, "StubQueue::_queue_end") \
	X(heaps, "CodeCache::_heaps") \
	X(code_low, "CodeCache::_low_bound") \
	X(code_high, "CodeCache::_high_bound") \
	X(array_length, "GrowableArrayBase::_len", "GenericGrowableArray::_len") \
	X(array_items, "GrowableArray<int>::_data") \
	X(heap_memory, "CodeHeap::_memory") \
	X(heap_segment_map, "CodeHeap::_segmap") \
	X(heap_segment_bits, "CodeHeap::_log2_segment_size") \
	X(space_low, "VirtualSpace::_low") \
	X(block_bytes, "HeapBlock") \
	X(blob_name, "CodeBlob::_name") \
	X(blob_size, "CodeBlob::_size") \
	X(blob_header_size, "CodeBlob::_header_size") \
	X(blob_frame_size, "CodeBlob::_frame_size") \
	X(blob_data_offset, "CodeBlob::_data_offset") \
	X(nmethod_bytes, "nmethod") \
	X(nmethod_method, "nmethod::_method", "CompiledMethod::_method") \
	X(nmethod_compile_id, "nmethod::_compile_id") \
	X(nmethod_stubs, "nmethod::_stub_offset") \
	X(nmethod_original_pc, "nmethod::_orig_pc_offset") \
	X(nmethod_places, "nmethod::_scopes_pcs_offset") \
	X(place_bytes, "PcDesc") \
	X(place_pc, "PcDesc::_pc_offset") \
	X(place_scope, "PcDesc::_scope_decode_offset") \
	X(method_const_method, "Method::_constMethod") \
	X(const_method_bytes, "ConstMethod") \
	X(const_method_pool, "ConstMethod::_constants") \
	X(const_method_words, "ConstMethod::_constMethod_size") \
	X(const_method_flags, "ConstMethod::_flags", "ConstMethod::_flags._flags") \
	X(const_method_code_size, "ConstMethod::_code_size") \
	X(const_method_name, "ConstMethod::_name_index") \
	X(pool_bytes, "ConstantPool") \
	X(pool_class, "ConstantPool::_pool_holder") \
	X(class_name, "Klass::_name") \
	X(symbol_length, "Symbol::_length") \
	X(symbol_text, "Symbol::_body")

/* These are VM_ABSENT in some versions. */
#define VM_OPTIONAL_FIELDS(X) \
	X(blob_code, "CodeBlob::_code_begin") \
	X(blob_code_offset, "CodeBlob::_code_offset") \
	X(blob_relocation_size, "CodeBlob::_relocation_size") \
	X(blob_mutable_data, "CodeBlob::_mutable_data") \
	X(nmethod_metadata, "nmethod::_metadata_offset") \
	X(nmethod_dependencies, "nmethod::_dependencies_offset") \
	X(nmethod_immutable_data, "nmethod::_immutable_data") \
	X(nmethod_scopes, "CompiledMethod::_scopes_data_begin") \
	X(nmethod_scopes_offset, "nmethod::_scopes_data_offset") \
	X(pool_file, "ConstantPool::_source_file_name_index") \
	X(class_file, "InstanceKlass::_source_file_name_index") \
	X(symbol_hash, "Symbol::_identity_hash") \
	X(symbol_hash_and_count, "Symbol::_hash_and_refcount")
// clang-format on

#define VM_ABSENT UINT64_MAX

#define VM_MEMBER(name, ...) uint64_t name;
struct vm_fields {
	VM_FIELDS(VM_MEMBER)
	VM_OPTIONAL_FIELDS(VM_MEMBER)
};

#define VM_EXPORT_COUNT 11

/* Where libjvm.so keeps the variables that describe the tables. */
struct vm_exports {
	uint64_t addresses[VM_EXPORT_COUNT];
};

enum vm_reading {
	VM_NOT_LOADED,
	VM_INCOMPLETE,
	VM_COMPLETE,
};

bool vm_exports_find(const struct elf_file *elf, struct vm_exports *exports);
/* The library fills in its tables when it starts, so what is read before then may be wrong. Takes some 2 ms. */
enum vm_reading vm_fields_read(struct target *target, const struct vm_exports *exports, uint64_t bias,
			       struct vm_fields *fields);
