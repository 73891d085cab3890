#include "analysis/collective.h"
#include "analysis/kernel_name.h"
#include "unit.h"

static void names_keep_what_tells_kernels_apart(void **state)
{
	static const char *const cases[][2] = {
		{ "ampere_sgemm_32x128_nn", "ampere_sgemm_32x128_nn" },
		{ "a graph, replayed (twice)", "a graph, replayed (twice)" },
		{ "ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
		  "ncclDevKernel_AllGather_RING_LL" },
		{ "void at::native::(anonymous namespace)::pool<float, 2>(int, float const*)", "pool" },
		{ "void at::native::<unnamed>::pool<float, (int)2>(T1 *)", "pool" },
		{ "std::enable_if<(((8)>(0)))&&fits<half>::exists, void>::type lib::norm<half, 8>(half*)", "norm" },
		{ "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>, std::array<char*, "
		  "1ul> >(int)",
		  "vectorized_elementwise_kernel<FillFunctor>" },
		{ "void at::native::elementwise_kernel<(int)128, (int)2, void "
		  "at::native::gpu_kernel_impl_nocast<at::native::"
		  "BinaryFunctor<c10::Half, float, float, at::native::binary_internal::MulFunctor<float>>>(int)>(int, "
		  "T3)",
		  "elementwise_kernel<MulFunctor>" },
		{ "void cutlass::Kernel<cutlass_80_gemm_nn>(cutlass_80_gemm_nn::Params)",
		  "Kernel<cutlass_80_gemm_nn>" },
		{ "void reduce_kernel<512, float>(float)", "reduce_kernel" },
		{ "void reduce_kernel<cut, off<", "reduce_kernel<cut>" },
		{ "<", "<" },
		{ "", "" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		CLEANUP(freep) char *name = kernel_name_shorten(cases[i][0]);
		assert_string_equal(name, cases[i][1]);
	}
}

static void a_mangled_name_keeps_its_full_form(void **state)
{
	CLEANUP(dictionary_release) struct dictionary dictionary;
	dictionary_init(&dictionary);
	uint32_t id = kernel_frame(&dictionary, "_ZN3lib5scaleIfLi4EEEvPT_");
	assert_string_equal(dictionary_text(&dictionary, dictionary.frames.items[id].name), "scale");
	assert_non_null(strstr(dictionary_text(&dictionary, dictionary.frames.items[id].file), "lib::scale<float, 4>"));
}

static void collectives_are_told_from_reductions(void **state)
{
	assert_true(collective_is_kernel("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t"));
	assert_true(collective_is_kernel("_Z25ncclDevKernel_AllGather_LLP11ncclDevComm"));
	assert_true(collective_is_kernel("multimem_all_reduce_kernel"));
	assert_true(collective_is_kernel("cross_device_reduce_1stage"));
	assert_true(collective_is_kernel("small_allreduce"));
	assert_false(collective_is_kernel("SmallReduceKernel"));
	assert_false(collective_is_kernel("reduce_kernel<sum_functor>"));
	assert_false(collective_is_kernel("_scatter_gather_elementwise_kernel"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_keep_what_tells_kernels_apart),
		cmocka_unit_test(a_mangled_name_keeps_its_full_form),
		cmocka_unit_test(collectives_are_told_from_reductions),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
