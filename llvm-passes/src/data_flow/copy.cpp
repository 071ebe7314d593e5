// Gives a function its traced copy, and has it call that in a traced run.
#include "data_flow.h"
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Regex.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

extern "C" void wayfuzz_share_variable(GlobalVariable *, Module *);

// Whether assembly defines a name, which its copy would define again. A label that is a number may be repeated.
static bool defines_a_name(Instruction &instruction) {
    static const Regex definition("(^|[\n;])[ \t]*([A-Za-z_.][A-Za-z0-9_.]*:|\\.(macro|equiv|comm))");
    auto *call = dyn_cast<CallBase>(&instruction);
    return call && call->isInlineAsm() && definition.match(cast<InlineAsm>(call->getCalledOperand())->getAsmString());
}

static bool can_be_copied(Function &function) {
    auto is_a_label = [](BasicBlock &block) { return block.hasAddressTaken(); };
    return !function.isVarArg() && none_of(function, is_a_label) && none_of(instructions(function), defines_a_name) &&
           !function.hasFnAttribute(Attribute::AlwaysInline);
}

// The runtime sets this byte. A shared library has one of its own for a program that has no runtime.
static GlobalVariable *tracing_flag(Module &module) {
    const char *name = "wayfuzz_is_tracing";
    if (GlobalVariable *known = module.getNamedGlobal(name)) return known;
    Type *byte = Type::getInt8Ty(module.getContext());
    auto *flag = new GlobalVariable(module, byte, false, GlobalValue::WeakAnyLinkage, ConstantInt::get(byte, 0), name);
    wayfuzz_share_variable(flag, &module);
    GlobalValue::SanitizerMetadata unguarded;
    unguarded.NoAddress = true;
    flag->setSanitizerMetadata(unguarded);
    return flag;
}

static void call_if_tracing(Function &function, Function &copy) {
    LLVMContext &context = function.getContext();
    Instruction *start = &*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
    IRBuilder<> builder(start);
    LoadInst *flag = builder.CreateLoad(builder.getInt8Ty(), tracing_flag(*function.getParent()));
    flag->setMetadata(LLVMContext::MD_nosanitize, MDNode::get(context, {}));
    Instruction *end = SplitBlockAndInsertIfThen(builder.CreateIsNotNull(flag), start, true, MDBuilder(context).createUnlikelyBranchWeights());
    builder.SetInsertPoint(end);
    if (DISubprogram *scope = function.getSubprogram()) builder.SetCurrentDebugLocation(DILocation::get(context, 0, 0, scope));
    SmallVector<Value *> arguments(make_pointer_range(function.args()));
    CallInst *call = builder.CreateCall(&copy, arguments);
    call->setCallingConv(copy.getCallingConv());
    call->setAttributes(copy.getAttributes().removeFnAttributes(context));
    call->setTailCall(none_of(function.args(), [](Argument &argument) { return argument.hasPassPointeeByValueCopyAttr(); }));
    call->getType()->isVoidTy() ? builder.CreateRetVoid() : builder.CreateRet(call);
    end->eraseFromParent();
}

// `starts` has an instruction of each block that has a coverage cell, and `cells` has those cells.
extern "C" void wayfuzz_add_traced_copy(Function *function, Instruction **starts, Constant **cells, size_t count) {
    if (!can_be_copied(*function)) return;
    ValueToValueMapTy copies;
    Function *copy = CloneFunction(function, copies);
    copy->setName(function->getName() + ".traced");
    copy->setLinkage(GlobalValue::InternalLinkage);
    copy->setVisibility(GlobalValue::DefaultVisibility);
    copy->setComdat(function->getComdat());
    // Unused code is then kept out of the pages and cache lines of ordinary runs.
    copy->setSectionPrefix("unlikely");
    for (auto kind : {Attribute::SanitizeAddress, Attribute::MinSize, Attribute::OptimizeForSize, Attribute::OptimizeForDebugging}) copy->removeFnAttr(kind);
    // The quick code generator is good enough for it.
    for (auto kind : {Attribute::NoInline, Attribute::OptimizeNone}) copy->addFnAttr(kind);
    for (Function *both : {function, copy}) both->removeFnAttr(Attribute::Memory);

    Cells cells_of_copy;
    for (size_t i = 0; i < count; i++) cells_of_copy[cast<BasicBlock>(copies[starts[i]->getParent()])] = cells[i];
    simplify_for_tracing(*copy);
    add_labels(*copy, cells_of_copy, merge_branches(*copy));
    call_if_tracing(*function, *copy);
}
