"""Compiling a kernel, with all that it calls, as one program.

Left alone, Numba optimises each function and turns it into machine code, and then does both again
inside every caller. Kernels are small and nest deeply, so most of a first fit's wait would be such
repeats. Here a function's *body* is only translated to LLVM's language. The rest is done once, for
the kernel that Python calls, when its bodies have been linked together.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache, cached_property
from typing import Any

from llvmlite import ir
from llvmlite.binding import Linkage, parse_assembly
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.environment import Environment
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import IRLegalization, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

# The functions that are not to be inlined.
APART: set[Any] = set()

# Numba counts the references to an array with atomic instructions, which are slow in short
# loops. But each call from Python gets counts of its own, and no kernel starts a thread.
_PLAIN_COUNTING = """
declare void @NRT_MemInfo_call_dtor(i8*)
""" + "".join(
    f"""
define void @NRT_{name}ref(i8* %owner) noinline {{
  %is_borrowed = icmp eq i8* %owner, null
  br i1 %is_borrowed, label %done, label %count
count:
  %place = bitcast i8* %owner to i64*
  %before = load i64, i64* %place
  %after = add i64 %before, {change}
  store i64 %after, i64* %place
  %is_unused = icmp eq i64 %after, 0
  br i1 %is_unused, label %free, label %done
free:
  call void @NRT_MemInfo_call_dtor(i8* %owner)
  br label %done
done:
  ret void
}}"""
    for name, change in (("inc", 1), ("dec", -1))
)


class _LoopHint(ir.MDValue):
    """Asks LLVM not to unroll a loop of unknown length. It may still vectorise it."""

    __hash__ = object.__hash__  # a hint has to list itself

    def __init__(self, module: Any) -> None:
        request = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        super().__init__(module, [], str(len(module.metadata)))
        self.operands = self, request


class _Unoptimised(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Translation(_Unoptimised):
    """One function in LLVM's language, and a list of the libraries that it calls."""

    is_apart: bool

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and self.is_apart:
                function.attributes.add("noinline")
            earlier = set()
            for block in function.blocks:
                if block.name.startswith("B"):  # these are the blocks of the Python source
                    earlier.add(id(block))
                if earlier.intersection(map(id, block.terminator.operands)):
                    block.terminator.set_metadata("llvm.loop", _LoopHint(module))
        super().add_ir_module(module)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """The function with all that it calls, at any depth."""
        own, numbas = [self], dict[Any, None]()
        for library in own:
            for callee in library._linking_libraries:
                if not isinstance(callee, _Translation):
                    numbas[callee] = None
                elif callee not in own:
                    own.append(callee)
        module = self._final_module.clone()
        for library in own[1:]:
            module.link_in(library._final_module, preserve=True)
        for library in numbas:  # of these, only what is called by now is taken
            module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # another library may bring it too
        return module


class _Program(_Unoptimised):
    """Only its ``entry`` is called from outside, so the optimiser may drop or reshape the rest."""

    entry: str
    allocates: bool

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            is_ours = function.name.startswith(("_ZN", "NRT_incref", "NRT_decref"))
            if is_ours and not function.is_declaration and function.name != self.entry:
                # An internal one would keep its name, and later code would be bound to it.
                function.linkage = Linkage.private
        if self.allocates:
            return super()._optimize_final_module()
        # Numba's first round of passes is there to prune the counting of references.
        found = self._codegen._module_pass_manager()
        passes, *builder = found if isinstance(found, tuple) else [found]  # older Numbas have none
        passes.run(self._final_module, *builder)


@cache
def _with_memory(context: Any) -> Any:
    """A typing context that works out only once what ``a[i]`` or ``a * b`` is, for given types."""
    remembering, resolve = copy(context), context.resolve_function_type
    of_operator = cache(lambda function, arguments: resolve(function, arguments, {}))

    def resolve_function_type(function: Any, arguments: Any, keywords: Any) -> Any:
        module = getattr(getattr(function, "typing_key", function), "__module__", "")
        if module in ("builtins", "_operator") and not keywords:
            return of_operator(function, tuple(arguments))
        return resolve(function, arguments, keywords)

    remembering.resolve_function_type = resolve_function_type
    return remembering


class _Translator(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        if (
            not self.state.flags.nrt
        ):  # two look for what makes arrays, and one for when to free them
            idle = InlineClosureLikes, NopythonRewrites, IRLegalization
            pipeline.passes = [each for each in pipeline.passes if each[0] not in idle]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.typingctx = _with_memory(state.typingctx)
        state.flags.no_compile = state.flags.no_cpython_wrapper = True
        state.library = _Translation(state.targetctx.codegen(), function.__qualname__)
        state.library.is_apart = function in APART
        body = super().compile_extra(function)
        body = body._replace(entry_point=object(), type_annotation="", metadata={})
        state.targetctx.insert_user_function(body.entry_point, body.fndesc, [body.library])
        return body


class Body(CPUDispatcher):
    """A function that only compiled code can call."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, {}, options, _Translator)

    def add_overload(self, body: Any) -> None:
        self.overloads[tuple(body.signature.args)] = body
        gc.collect(0)  # only the newest objects, among which is all that the translation left

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # A bare 0 or True would otherwise have the function translated once more, for that value.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The garbage collector would keep searching the compiler's millions of live objects."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Kernel(CPUDispatcher):
    """A function that Python can call too. Compiled code that calls it takes its body."""

    _cache: Any
    _compiler: Any

    def __init__(self, function: Any, variables: dict[str, Any], options: dict[str, Any]) -> None:
        super().__init__(function, variables, options)
        self._compiler._compile_core = self._link

    @cached_property
    def _body(self) -> Any:
        return Body(self.py_func, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return self._body._numba_type_

    @_without_collecting()
    def _link(self, arguments: Any, _: Any) -> Any:
        self._body.compile(tuple(arguments))
        body = self._body.overloads[tuple(arguments)]
        context, described = body.target_context, copy(body.fndesc)
        # The wrapper keeps Python objects in an environment, which the cache knows by name. The
        # body's own may have been saved already, empty, with some caller.
        described.env_name += "_wrapper"
        environment = Environment.from_fndesc(described)
        program = _Program(context.codegen(), described.qualname)
        program.entry, program.allocates = described.llvm_cpython_wrapper_name, context.enable_nrt
        program.enable_object_caching()
        program.add_llvm_module(parse_assembly(_PLAIN_COUNTING))
        program.add_linking_library(body.library)
        with context.push_code_library(program):
            context.create_cpython_wrapper(
                program, described, environment, body.call_helper, release_gil=True
            )
        entry = context.get_executable(program, described, environment)
        return body._replace(
            entry_point=entry, library=program, fndesc=described, environment=environment,
            metadata={},
        )  # fmt: skip
