// The parts of LLVM that the plugin needs and the C API lacks. shim/ffi.rs declares each function, and the
// other files in shim/ wrap and describe them.
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/EscapeEnumerator.h>
#include <llvm/Transforms/Utils/LoopUtils.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

using namespace llvm;

// A borrowed string, with the layout of `Text` in shim/ffi.rs.
struct Text {
    const char *start;
    size_t length;
    Text(StringRef text) : start(text.data()), length(text.size()) {}
};

// A source location, with the layout of `RawFrame` in shim/ffi.rs.
struct Frame {
    Text directory, file, function;
    unsigned line, column;
};

// A sink is a callback that gets each result, with the context that its caller gave.
using ValueSink = void (*)(void *, Value *);
using FrameSink = void (*)(void *, const Frame *);
using LoopSink = void (*)(void *, BasicBlock *header, unsigned depth, const Frame *statement, size_t frames);

static Frame frame_of(DILocalScope *scope, unsigned line, unsigned column = 0) {
    return {scope->getDirectory(), scope->getFilename(), scope->getSubprogram()->getName(), line, column};
}

// Lists the functions in a constant, and the variables there that may hold the addresses of others.
static void list_globals(Value *start, SmallPtrSetImpl<Value *> &seen, function_ref<void(GlobalValue *)> found) {
    SmallVector<Value *> waiting{start};
    while (!waiting.empty()) {
        auto *next = dyn_cast<Constant>(waiting.pop_back_val());
        if (!next || isa<ConstantData, BlockAddress>(next) || !seen.insert(next).second) continue;
        auto *variable = dyn_cast<GlobalVariable>(next);
        if (variable && variable->hasInitializer() && isa<ConstantData>(variable->getInitializer())) continue;
        if (auto *global = dyn_cast<GlobalValue>(next)) found(global);
        else waiting.append(next->op_begin(), next->op_end());
    }
}

// Counts the frames, from the outermost, that all of a loop's branches share. The last is the function that has the loop.
static size_t shared_frames(Loop *loop) {
    std::optional<SmallVector<DILocation *>> shared;
    for (BasicBlock *block : loop->blocks()) {
        DILocation *at = block->getTerminator()->getDebugLoc();
        if (!at || at->getLine() == 0) continue;
        SmallVector<DILocation *> calls;
        while ((at = at->getInlinedAt())) calls.insert(calls.begin(), at);
        if (!shared) shared = calls;
        shared->erase(std::mismatch(shared->begin(), shared->end(), calls.begin(), calls.end()).first, shared->end());
    }
    return 1 + (shared ? shared->size() : 0);
}

extern "C" void wayfuzz_run_pass(Module *, bool optimised);
// It is in gated_call.cpp.
extern "C" void wayfuzz_gate_calls(Module *);

namespace {
// The pass that runs one phase of the plugin. It is required, so that it also runs at -O0.
struct WayfuzzPass : PassInfoMixin<WayfuzzPass> {
    bool optimised;
    explicit WayfuzzPass(bool optimised) : optimised(optimised) {}
    PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
        wayfuzz_run_pass(&module, optimised);
        return PreservedAnalyses::none();
    }
    static bool isRequired() { return true; }
};

// The pass that turns the calls of comparisons' hooks into assembly.
struct GateCallsPass : PassInfoMixin<GateCallsPass> {
    PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
        wayfuzz_gate_calls(&module);
        return PreservedAnalyses::none();
    }
    static bool isRequired() { return true; }
};
} // namespace

extern "C" {

void wayfuzz_register_passes(PassBuilder &builder) {
    auto before_optimising = [](ModulePassManager &passes, auto...) { passes.addPass(WayfuzzPass(false)); };
    builder.registerPipelineStartEPCallback(before_optimising);
    // The linker's pipeline, in which Rust is instrumented, does not call the start callbacks.
    builder.registerPipelineEarlySimplificationEPCallback(before_optimising);
    builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, auto...) { passes.addPass(WayfuzzPass(true)); });
    // ASan gives no fake stack to a function in which it sees assembly, and then misses the use of its locals after it has
    // returned. So ours comes after the sanitizers. clang registers them after its plugins, but before it builds the pipeline.
    builder.registerPipelineEarlySimplificationEPCallback([&builder](ModulePassManager &, auto...) {
        builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, auto...) { passes.addPass(GateCallsPass()); });
    });
}

void wayfuzz_emit_error(Module *module, Text message) {
    module->getContext().emitError(StringRef(message.start, message.length));
}

// Lists an instruction's frames, innermost first, or the frame of a function's definition.
void wayfuzz_frames(Value *value, FrameSink sink, void *context) {
    auto emit = [&](DILocalScope *scope, unsigned line, unsigned column) {
        Frame frame = frame_of(scope, line, column);
        sink(context, &frame);
    };
    if (auto *function = dyn_cast<Function>(value)) {
        if (DISubprogram *subprogram = function->getSubprogram()) emit(subprogram, subprogram->getLine(), 0);
        return;
    }
    for (DILocation *at = cast<Instruction>(value)->getDebugLoc(); at; at = at->getInlinedAt())
        emit(at->getScope(), at->getLine(), at->getColumn());
}

// Lists a frame for each source line that has an instruction in a function.
void wayfuzz_distinct_lines(Function *function, FrameSink sink, void *context) {
    SmallDenseSet<std::tuple<DIFile *, DISubprogram *, unsigned>, 16> seen;
    for (Instruction &instruction : instructions(function))
        for (DILocation *at = instruction.getDebugLoc(); at; at = at->getInlinedAt())
            if (seen.insert({at->getFile(), at->getScope()->getSubprogram(), at->getLine()}).second) {
                Frame frame = frame_of(at->getScope(), at->getLine());
                sink(context, &frame);
            }
}

// Lists the source lines of each block. The optimiser computes some values early, in case they are needed, and they
// keep their lines. So a line does not count for a block that only precedes the effects of that line, or those of its
// inlined call.
void wayfuzz_lines_of_blocks(Function *function, void (*sink)(void *, BasicBlock *, const Frame *), void *context) {
    // A line in one inlined copy of a function, or with `whole_copy` for its number all of that copy.
    using Code = std::tuple<DISubprogram *, DILocation *, unsigned>;
    const unsigned whole_copy = ~0u >> 1;
    auto code_at = [](DILocation *at, unsigned line) { return Code{at->getScope()->getSubprogram(), at->getInlinedAt(), line}; };
    DenseMap<Code, SmallSetVector<BasicBlock *, 2>> effects;
    for (Instruction &instruction : instructions(function)) {
        if (function->hasOptNone() || !(instruction.isTerminator() || instruction.mayHaveSideEffects())) continue;
        for (DILocation *at = instruction.getDebugLoc(); at; at = at->getInlinedAt()) {
            effects[code_at(at, at->getLine())].insert(instruction.getParent());
            if (at->getInlinedAt()) effects[code_at(at, whole_copy)].insert(instruction.getParent());
        }
    }
    DominatorTree tree(*function);
    for (BasicBlock &block : *function) {
        auto precedes = [&](Code code) {
            auto found = effects.find(code);
            if (found == effects.end() || found->second.contains(&block)) return false;
            return any_of(found->second, [&](BasicBlock *later) { return tree.dominates(&block, later); });
        };
        SmallDenseSet<DILocation *, 16> seen;
        SmallDenseSet<std::tuple<DIFile *, DISubprogram *, unsigned>, 16> listed;
        for (Instruction &instruction : block) {
            if (!seen.insert(instruction.getDebugLoc()).second) continue;
            SmallVector<DILocation *> frames;
            for (DILocation *at = instruction.getDebugLoc(); at; at = at->getInlinedAt()) {
                frames.push_back(at);
                // What an early line calls is early too.
                if (precedes(code_at(at, at->getLine())) || precedes(code_at(at, whole_copy))) frames.clear();
            }
            for (DILocation *at : frames)
                if (listed.insert({at->getFile(), at->getScope()->getSubprogram(), at->getLine()}).second) {
                    Frame frame = frame_of(at->getScope(), at->getLine());
                    sink(context, &block, &frame);
                }
        }
    }
}

void wayfuzz_source_functions(Function *function, void (*sink)(void *, const Frame *, unsigned body_line), void *context) {
    if (!function->getSubprogram()) return;
    SmallPtrSet<DISubprogram *, 8> seen;
    auto emit = [&](DISubprogram *subprogram) {
        if (!seen.insert(subprogram).second) return;
        Frame frame = frame_of(subprogram, subprogram->getLine());
        sink(context, &frame, std::max(subprogram->getScopeLine(), subprogram->getLine()));
    };
    emit(function->getSubprogram());
    for (Instruction &instruction : instructions(function))
        for (DILocation *at = instruction.getDebugLoc(); at && at->getInlinedAt(); at = at->getInlinedAt())
            emit(at->getScope()->getSubprogram());
}

unsigned wayfuzz_outermost_line(Instruction *instruction, unsigned *column) {
    DILocation *at = instruction->getDebugLoc();
    while (at && at->getInlinedAt()) at = at->getInlinedAt();
    *column = at ? at->getColumn() : 0;
    return at ? at->getLine() : 0;
}

// Steps back from a pointer over constant indexes into arrays and variables. It stops at a field of a named structure.
Value *wayfuzz_address_base(Value *pointer, Text *structure, unsigned *field) {
    if (auto *call = dyn_cast<IntrinsicInst>(pointer); call && call->getIntrinsicID() == Intrinsic::threadlocal_address)
        return call->getArgOperand(0);
    auto *step = dyn_cast<GEPOperator>(pointer);
    if (!step) return pointer;
    auto *type = dyn_cast<StructType>(step->getSourceElementType());
    auto *index = step->getNumIndices() == 2 ? dyn_cast<ConstantInt>(step->getOperand(2)) : nullptr;
    if (type && type->hasName() && index) {
        *structure = type->getName();
        *field = index->getZExtValue();
        return pointer;
    }
    return step->hasAllConstantIndices() ? wayfuzz_address_base(step->getPointerOperand(), structure, field) : pointer;
}

void wayfuzz_held_by(GlobalVariable *variable, ValueSink sink, void *context) {
    SmallPtrSet<Value *, 16> seen;
    if (variable->hasInitializer())
        list_globals(variable->getInitializer(), seen, [&](GlobalValue *global) { sink(context, global); });
}

void wayfuzz_variables_used_by(BasicBlock *block, ValueSink sink, void *context) {
    SmallPtrSet<Value *, 16> seen;
    for (Instruction &instruction : *block)
        for (Value *operand : instruction.operands())
            if (!isa<Function>(operand)) list_globals(operand, seen, [&](GlobalValue *global) { sink(context, global); });
}

// Gives `added` a location. A call that may be inlined needs a location if its function has debug information.
void wayfuzz_copy_location(Instruction *added, Instruction *neighbour) {
    if (neighbour->getDebugLoc()) added->setDebugLoc(neighbour->getDebugLoc());
    else if (DISubprogram *subprogram = added->getFunction()->getSubprogram())
        added->setDebugLoc(DILocation::get(added->getContext(), subprogram->getLine(), 0, subprogram));
}

bool wayfuzz_resolves_ifunc(Function *function) {
    return any_of(function->getParent()->ifuncs(), [&](GlobalIFunc &ifunc) { return ifunc.getResolverFunction() == function; });
}

bool wayfuzz_may_allocate(CallBase *call) {
    return !call->isInlineAsm() && !call->getIntrinsicID() && !call->onlyReadsMemory() && !call->onlyAccessesArgMemory();
}

bool wayfuzz_has_source_name(Function *function, Text name) {
    StringRef wanted(name.start, name.length);
    ItaniumPartialDemangler demangler;
    std::string symbol = function->getName().str();
    if (!StringRef(symbol).starts_with("_Z") || demangler.partialDemangle(symbol.c_str())) return symbol == wanted;
    std::unique_ptr<char, decltype(&free)> base(demangler.getFunctionBaseName(nullptr, nullptr), free);
    return base && wanted == base.get();
}

void wayfuzz_split_critical_edges(Function *function) {
    for (BasicBlock &block : *function) {
        Instruction *last = block.getTerminator();
        if (isa<IndirectBrInst, CallBrInst>(last)) continue;
        for (unsigned i = 0; i < last->getNumSuccessors(); i++)
            SplitCriticalEdge(last, i, CriticalEdgeSplittingOptions().setMergeIdenticalEdges().setIgnoreUnreachableDests());
    }
}

// Moves static allocas to the start. Inlining splits a block, and an alloca that leaves the entry block is no longer static.
void wayfuzz_hoist_allocas(Function *function) {
    BasicBlock &entry = function->getEntryBlock();
    auto first = entry.getFirstNonPHIOrDbgOrAlloca();
    for (Instruction &instruction : make_early_inc_range(make_range(first, entry.end())))
        if (auto *alloca = dyn_cast<AllocaInst>(&instruction); alloca && alloca->isStaticAlloca()) alloca->moveBefore(entry, first);
}

Instruction *wayfuzz_block_start(BasicBlock *block) {
    auto first = block->getFirstNonPHIOrDbgOrAlloca();
    return first == block->end() ? nullptr : &*first;
}

Instruction *wayfuzz_after_call(CallBase *call) {
    if (auto *invoke = dyn_cast<InvokeInst>(call))
        return &*SplitEdge(invoke->getParent(), invoke->getNormalDest())->getFirstInsertionPt();
    return isa<CallInst>(call) && !call->isMustTailCall() ? call->getNextNode() : nullptr;
}

// Adds a cleanup block for unwinding, and lists every instruction that leaves the function.
void wayfuzz_exits(Function *function, ValueSink sink, void *context) {
    for (BasicBlock &block : *function)
        if (LandingPadInst *pad = block.getLandingPadInst()) pad->setCleanup(true);
    EscapeEnumerator exits(*function, "wayfuzz.unwind");
    while (IRBuilder<> *exit = exits.Next()) sink(context, &*exit->GetInsertPoint());
}

void wayfuzz_disable_loop_transforms(Function *function) {
    DominatorTree dominators(*function);
    LoopInfo loops(dominators);
    for (Loop *loop : loops.getLoopsInPreorder()) addStringMetadataToLoop(loop, "llvm.loop.disable_nonforced", 1);
}

// Lists the loops. One that the source wrote with `for`, `while` or `do` has that line on a branch back to its header.
void wayfuzz_loops(Function *function, LoopSink sink, void *context) {
    DominatorTree dominators(*function);
    LoopInfo loops(dominators);
    for (Loop *loop : loops.getLoopsInPreorder()) {
        std::optional<Frame> statement;
        for (BasicBlock *from : predecessors(loop->getHeader())) {
            MDNode *notes = from->getTerminator()->getMetadata(LLVMContext::MD_loop);
            if (!notes || !loop->contains(from)) continue;
            for (Metadata *note : notes->operands())
                if (auto *at = dyn_cast_or_null<DILocation>(note); at && !statement) statement = frame_of(at->getScope(), at->getLine());
        }
        sink(context, loop->getHeader(), loop->getLoopDepth(), statement ? &*statement : nullptr, shared_frames(loop));
    }
}

void wayfuzz_loop_sizes(Function *function, void (*sink)(void *, BasicBlock *, unsigned blocks), void *context) {
    DominatorTree dominators(*function);
    LoopInfo loops(dominators);
    for (BasicBlock &block : *function)
        if (Loop *loop = loops.getLoopFor(&block)) sink(context, &block, loop->getNumBlocks());
}

uint64_t wayfuzz_accessed_bytes(Instruction *access) {
    return access->getDataLayout().getTypeStoreSize(getLoadStoreType(access)).getKnownMinValue();
}

GlobalVariable *wayfuzz_constant_at(Value *pointer, uint64_t *bytes) {
    auto *variable = dyn_cast<GlobalVariable>(pointer->stripInBoundsConstantOffsets());
    if (!variable || !variable->isConstant() || !variable->getValueType()->isSized()) return nullptr;
    *bytes = variable->getDataLayout().getTypeAllocSize(variable->getValueType());
    return variable;
}

void wayfuzz_case_values(SwitchInst *choice, ValueSink sink, void *context) {
    for (auto &one : choice->cases()) sink(context, one.getCaseValue());
}

void wayfuzz_byte_arrays(GlobalVariable *variable, void (*sink)(void *, Text), void *context) {
    SmallVector<Value *> waiting;
    if (variable->hasInitializer()) waiting.push_back(variable->getInitializer());
    while (!waiting.empty()) {
        Value *next = waiting.pop_back_val();
        if (auto *array = dyn_cast<ConstantDataArray>(next); array && array->isString()) sink(context, array->getAsString());
        if (auto *parts = dyn_cast<ConstantAggregate>(next)) waiting.append(parts->op_begin(), parts->op_end());
    }
}

// Caches the result of each `cpuid` in a thread-local variable. This applies only to assembly whose result
// never changes: it is not volatile, reads no clock, and has constant operands.
void wayfuzz_cache_cpuid(Function *function) {
    SmallVector<CallInst *> calls;
    for (Instruction &instruction : instructions(function)) {
        auto *call = dyn_cast<CallInst>(&instruction);
        auto *code = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
        if (code && !code->hasSideEffects() && StringRef(code->getAsmString()).contains("cpuid") &&
            !StringRef(code->getAsmString()).contains("rdtsc") && !call->use_empty() &&
            all_of(call->args(), IsaPred<ConstantInt>))
            calls.push_back(call);
    }
    for (CallInst *call : calls) {
        IRBuilder<> builder(call);
        auto variable = [&](Type *type) {
            return builder.CreateThreadLocalAddress(
                new GlobalVariable(*function->getParent(), type, false, GlobalValue::PrivateLinkage,
                                   Constant::getNullValue(type), "wayfuzz.cpuid", nullptr, GlobalValue::LocalDynamicTLSModel));
        };
        Value *known = variable(builder.getInt8Ty());
        Value *answer = variable(call->getType());
        Value *is_first = builder.CreateIsNull(builder.CreateLoad(builder.getInt8Ty(), known));
        Instruction *first = SplitBlockAndInsertIfThen(is_first, call, false);
        builder.SetInsertPoint(call);
        call->replaceAllUsesWith(builder.CreateLoad(call->getType(), answer));
        call->moveBefore(*first->getParent(), first->getIterator());
        builder.SetInsertPoint(first);
        builder.CreateStore(call, answer);
        builder.CreateStore(builder.getInt8(1), known);
    }
}

// A saturating increment becomes a compare and an add with carry, which is shorter and quicker to generate.
void wayfuzz_lower_saturating_increments(Function *function) {
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
        auto *sum = dyn_cast<IntrinsicInst>(&instruction);
        if (!sum || sum->getIntrinsicID() != Intrinsic::uadd_sat) continue;
        auto *amount = dyn_cast<ConstantInt>(sum->getArgOperand(1));
        if (!amount || !amount->isOne() || !sum->getType()->isIntegerTy()) continue;
        IRBuilder<> builder(sum);
        Value *count = sum->getArgOperand(0);
        Value *largest = Constant::getAllOnesValue(sum->getType());
        Value *borrow = builder.CreateExtractValue(builder.CreateBinaryIntrinsic(Intrinsic::usub_with_overflow, count, largest), 1);
        sum->replaceAllUsesWith(builder.CreateAdd(count, builder.CreateZExt(borrow, sum->getType())));
        sum->eraseFromParent();
    }
}

void wayfuzz_inline_call(CallBase *call) {
    InlineFunctionInfo info;
    (void)InlineFunction(*call, info, false, nullptr, false);
}

void wayfuzz_add_constructor(Function *function, int priority) {
    appendToGlobalCtors(*function->getParent(), function, priority);
}

void wayfuzz_take_constructors(Module *module, ValueSink sink, void *context) {
    GlobalVariable *list = module->getNamedGlobal("llvm.global_ctors");
    if (!list) return;
    for (Value *entry : list->getInitializer()->operands()) sink(context, cast<Constant>(entry)->getOperand(1));
    list->eraseFromParent();
}

// Leaves the target's flags, triple and layout as they are when `domain` is linked into it.
void wayfuzz_adopt_target_settings(Module *domain, Module *target) {
    for (NamedMDNode &node : make_early_inc_range(domain->named_metadata())) domain->eraseNamedMetadata(&node);
    domain->setTargetTriple(target->getTargetTriple());
    domain->setDataLayout(target->getDataLayout());
}

void wayfuzz_internalise(GlobalObject *object) {
    object->setComdat(nullptr);
    object->setLinkage(GlobalValue::InternalLinkage);
}

// Lets the linker and the loader merge the copies of a variable that every object file has.
void wayfuzz_share_variable(GlobalVariable *variable, Module *target) {
    variable->setLinkage(GlobalValue::WeakODRLinkage);
    variable->setVisibility(GlobalValue::DefaultVisibility);
    variable->setUnnamedAddr(GlobalValue::UnnamedAddr::None);
    variable->setComdat(variable->getParent()->getOrInsertComdat(variable->getName()));
    variable->setDSOLocal(target->getPIELevel() != PIELevel::Default || target->getPICLevel() == PICLevel::NotPIC);
    if (variable->isThreadLocal()) variable->setThreadLocalMode(GlobalValue::InitialExecTLSModel);
}
}
