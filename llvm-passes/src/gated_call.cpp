// Calls a comparison's hook from one piece of assembly, through a stub that keeps the caller's registers.
// shim/ffi.rs declares the two functions that the plugin uses, and shim/mod.rs describes them. shim.cpp runs the third as a pass.
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

extern "C" {

// It is in shim.cpp.
void wayfuzz_inline_call(CallBase *call);

static const char STUB_PREFIX[] = "wayfuzz.call.";
// The kind of the metadata in which a call of a stub names its site's gate.
static const char GATE[] = "wayfuzz.gate";

// Adds an empty function that keeps xmm0 to xmm15, and all general registers but r11.
static Function *add_register_keeping_function(Module *module, FunctionType *type, const Twine &name) {
    Function *function = Function::Create(type, GlobalValue::InternalLinkage, name, module);
    function->setCallingConv(CallingConv::PreserveAll);
    function->setUWTableKind(UWTableKind::Default);
    for (auto kind : {Attribute::NoUnwind, Attribute::NoInline, Attribute::NoImplicitFloat, Attribute::NoSanitizeCoverage,
                      Attribute::DisableSanitizerInstrumentation})
        function->addFnAttr(kind);
    BasicBlock::Create(module->getContext(), "", function);
    return function;
}

// Returns a function of two operands and a site's word that calls a comparison's hook as `call` does.
static Function *register_keeping_stub(CallInst *call) {
    Value *table = call->getArgOperand(0), *bits = call->getArgOperand(4);
    std::string name = (STUB_PREFIX + table->getName() + "." + Twine(cast<ConstantInt>(bits)->getZExtValue())).str();
    if (Function *stub = call->getModule()->getFunction(name)) return stub;
    IRBuilder<> builder(call->getContext());
    Type *word = builder.getInt64Ty();
    auto *type = FunctionType::get(builder.getVoidTy(), {word, word, word}, false);
    Function *stub = add_register_keeping_function(call->getModule(), type, name);
    stub->addFnAttr("target-features", "+popcnt");
    // The code generator does not know that its callers make a call.
    stub->addFnAttr("stackrealign");
    builder.SetInsertPoint(&stub->front());
    builder.CreateCall(call->getCalledFunction(), {table, stub->getArg(2), stub->getArg(0), stub->getArg(1), bits})->setIsNoInline();
    builder.CreateRetVoid();
    return stub;
}

// Makes a direct call with no result go through a function that saves all the registers that the callee may change.
static void keep_registers_around(CallInst *call) {
    std::string name = ("wayfuzz.keep." + call->getCalledFunction()->getName()).str();
    Function *keeper = call->getModule()->getFunction(name);
    if (!keeper) {
        keeper = add_register_keeping_function(call->getModule(), call->getFunctionType(), name);
        IRBuilder<> builder(&keeper->front());
        auto arguments = map_to_vector(keeper->args(), [](Argument &argument) -> Value * { return &argument; });
        CallInst *inner = builder.CreateCall(call->getCalledFunction(), arguments);
        inner->setAttributes(call->getAttributes());
        inner->setCallingConv(call->getCallingConv());
        builder.CreateRetVoid();
    }
    call->setCalledFunction(keeper);
    call->setCallingConv(CallingConv::PreserveAll);
    call->setAttributes({});
}

// Whether an instruction needs no vector register, if `keep_registers_around` is used on a call.
static bool needs_only_general_registers(Instruction &instruction) {
    auto is_general = [](Value *value) { return !value->getType()->isFloatingPointTy() && !value->getType()->isVectorTy(); };
    if (!is_general(&instruction) || !all_of(instruction.operands(), is_general)) return false;
    // The code generator calls a function to divide these, and to copy memory.
    if (instruction.getType()->isIntegerTy(128) || isa<MemIntrinsic>(instruction)) return false;
    auto *call = dyn_cast<CallBase>(&instruction);
    if (!call || isa<IntrinsicInst>(call)) return none_of(instruction.operands(), [](Value *value) {
        return isa<GlobalValue>(value) && cast<GlobalValue>(value)->isThreadLocal();
    });
    return isa<CallInst>(call) && call->getCalledFunction() && call->getType()->isVoidTy() &&
           !call->getFunctionType()->isVarArg() && !call->hasByValArgument();
}

// A stub's own stack may not be aligned, so it must have no vector register to save. Those of a hook that needs some,
// and of the functions that a hook calls, are saved one call further in.
void wayfuzz_finish_stubs(Module *module) {
    for (Function &stub : *module) {
        if (!stub.getName().starts_with(STUB_PREFIX)) continue;
        auto *hook_call = cast<CallInst>(&stub.front().front());
        if (all_of(instructions(hook_call->getCalledFunction()), needs_only_general_registers)) wayfuzz_inline_call(hook_call);
        for (Instruction &instruction : instructions(stub))
            if (isa<CallInst>(instruction) && !isa<IntrinsicInst>(instruction)) keep_registers_around(cast<CallInst>(&instruction));
    }
}

// Whether a function may have values in registers wider than 128 bits, of which a stub keeps only the low part.
static bool may_use_avx(Function *function) {
    StringRef processor = function->getFnAttribute("target-cpu").getValueAsString();
    return processor != "x86-64" || function->getFnAttribute("target-features").getValueAsString().contains("+avx");
}

// The call of the stub is right as it stands, since the hook also tests its gate. `wayfuzz_gate_calls` makes it cheaper.
void wayfuzz_call_if_open(CallInst *call, Constant *gate) {
    Value *arguments[] = {call->getArgOperand(2), call->getArgOperand(3), call->getArgOperand(1)};
    CallInst *to_stub = IRBuilder<>(call).CreateCall(register_keeping_stub(call), arguments);
    to_stub->setCallingConv(CallingConv::PreserveAll);
    to_stub->copyMetadata(*call);
    to_stub->setMetadata(GATE, MDNode::get(call->getContext(), ConstantAsMetadata::get(gate)));
    call->eraseFromParent();
}

// Replaces a call of a stub by assembly that makes it only if the gate is open.
static void replace_by_assembly(CallInst *call, Value *gate) {
    IRBuilder<> builder(call);
    Value *operands[] = {gate, call->getArgOperand(2), call->getCalledFunction(), call->getArgOperand(0), call->getArgOperand(1)};
    std::string constraints = "*m,i,X,{rdi},{rsi},~{rdx},~{r11},~{flags}";
    // The code generator looks each name up among all registers, which makes these a tenth of a build's time.
    if (may_use_avx(call->getFunction()))
        for (unsigned number = 0; number < 16; number++) constraints += ",~{xmm" + std::to_string(number) + "}";
    auto types = map_to_vector(operands, [](Value *operand) { return operand->getType(); });
    InlineAsm *code = InlineAsm::get(FunctionType::get(builder.getVoidTy(), types, false),
                                     "testb $$1, $0; jnz 1f; movq $1, %rdx; call ${2:P}; 1:", constraints, true);
    CallInst *gated = builder.CreateCall(code, operands);
    gated->addParamAttr(0, Attribute::get(call->getContext(), Attribute::ElementType, builder.getInt8Ty()));
    gated->setDoesNotThrow();
    gated->copyMetadata(*call, {LLVMContext::MD_dbg, LLVMContext::MD_nosanitize});
    // The call writes below the stack pointer. A link-time optimiser must not move it to a function that keeps data there.
    call->getFunction()->addFnAttr(Attribute::NoRedZone);
    call->getFunction()->addFnAttr(Attribute::NoInline);
    call->eraseFromParent();
}

void wayfuzz_gate_calls(Module *module) {
    for (Function &stub : *module) {
        if (!stub.getName().starts_with(STUB_PREFIX)) continue;
        for (User *user : to_vector(stub.users()))
            if (auto *call = dyn_cast<CallInst>(user))
                if (MDNode *gate = call->getMetadata(GATE)) replace_by_assembly(call, mdconst::extract<Constant>(gate->getOperand(0)));
    }
}

}
