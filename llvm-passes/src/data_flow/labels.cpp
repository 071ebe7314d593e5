// Adds the calls by which a traced copy labels its values. runtime/src/data_flow/ defines what they call.
#include "data_flow.h"
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/InstVisitor.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace {
// The numbers of `Operation` in the protocol's data_flow.rs, and those in the runtime's libc_calls.rs.
enum Operation { ADD = 2, SUB, MUL, UDIV, SDIV, UREM, SREM, SHL, LSHR, ASHR, AND, OR, XOR, EQUAL, BELOW, SIGNED_BELOW };
enum Libc { UNKNOWN, COMPARE_BYTES, COMPARE_STRINGS, COMPARE_PREFIXES, FIND_IN_STRING, FIND_IN_BYTES, COPY, COPY_STRING, FILL, REALLOCATE, READ, READ_AT, READ_ITEMS, READ_LINE, READ_BYTE, MAP, CLASSIFY, READ_NUMBER };

// The slots in which labels pass between functions: one for each argument, and then the result's.
const unsigned RESULT_SLOT = 16;

Libc libc_function(StringRef name) {
    name.consume_back("_unlocked");
    name.consume_front("__isoc23_");
    if (is_contained({"isalnum", "isalpha", "isblank", "iscntrl", "isdigit", "isgraph", "islower", "isprint", "ispunct", "isspace",
                      "isupper", "isxdigit", "tolower", "toupper"}, name)) return CLASSIFY;
    if (is_contained({"atoi", "atol", "atoll", "strtol", "strtoll", "strtoul", "strtoull", "strtoimax", "strtoumax"}, name)) return READ_NUMBER;
    return StringSwitch<Libc>(name)
        .Case("memcmp", COMPARE_BYTES).Case("bcmp", COMPARE_BYTES)
        .Case("strcmp", COMPARE_STRINGS).Case("strcasecmp", COMPARE_STRINGS)
        .Case("strncmp", COMPARE_PREFIXES).Case("strncasecmp", COMPARE_PREFIXES)
        .Case("strchr", FIND_IN_STRING).Case("memchr", FIND_IN_BYTES)
        .Case("memcpy", COPY).Case("memmove", COPY).Case("strncpy", COPY).Case("__memcpy_chk", COPY).Case("__memmove_chk", COPY)
        .Case("strcpy", COPY_STRING).Case("memset", FILL).Case("realloc", REALLOCATE)
        .Case("read", READ).Case("__read_chk", READ).Case("pread", READ_AT).Case("pread64", READ_AT)
        .Case("fread", READ_ITEMS).Case("fgets", READ_LINE).Case("getc", READ_BYTE).Case("fgetc", READ_BYTE)
        .Case("mmap", MAP).Case("mmap64", MAP)
        .Default(UNKNOWN);
}

// The width of a value that can have a label, or else zero.
unsigned bits_of(Value *value) {
    Type *type = value->getType();
    if (type->isPointerTy()) return type->getPointerAddressSpace() == 0 ? 64 : 0;
    return type->isIntegerTy() && type->getIntegerBitWidth() <= 64 ? type->getIntegerBitWidth() : 0;
}

// Each `visit` returns the label of an instruction's value, or null if it has none.
struct Labeller : InstVisitor<Labeller, Value *> {
    Module &module;
    const Cells &cells;
    const MergedBranches &merged;
    IRBuilder<> builder;
    DenseMap<Value *, Value *> labels;

    Labeller(Function &function, const Cells &cells, const MergedBranches &merged)
        : module(*function.getParent()), cells(cells), merged(merged), builder(function.getContext()) {}

    Value *number(uint64_t value) { return builder.getInt64(value); }
    bool has_label(Value *value) { return labels.contains(value); }
    Value *label(Value *value) { return has_label(value) ? labels[value] : number(0); }
    Value *word(Value *value) { return value->getType()->isPointerTy() ? builder.CreatePtrToInt(value, builder.getInt64Ty()) : builder.CreateZExt(value, builder.getInt64Ty()); }

    // All parameters and results are 64-bit words. The reference is weak, as that of the unit's constructor is.
    Value *runtime(StringRef name, ArrayRef<Value *> arguments) {
        SmallVector<Value *> words;
        for (Value *argument : arguments) words.push_back(word(argument));
        SmallVector<Type *> types(words.size(), builder.getInt64Ty());
        FunctionCallee callee = module.getOrInsertFunction(("wayfuzz_flow_" + name).str(), FunctionType::get(builder.getInt64Ty(), types, false));
        cast<Function>(callee.getCallee())->setLinkage(GlobalValue::ExternalWeakLinkage);
        cast<Function>(callee.getCallee())->setDoesNotThrow();
        return builder.CreateCall(callee, words);
    }

    Value *operation(Operation kind, Value *a, Value *b) {
        return runtime("operation", {number(kind), number(bits_of(a)), label(a), a, label(b), b});
    }

    Value *cell_of(BasicBlock *block) { return cells.contains(block) ? cells.at(block) : Constant::getNullValue(builder.getPtrTy()); }

    Value *visitInstruction(Instruction &) { return nullptr; }
    Value *visitFreezeInst(FreezeInst &freeze) { return labels.lookup(freeze.getOperand(0)); }

    Value *visitBinaryOperator(BinaryOperator &instruction) {
        static const DenseMap<unsigned, Operation> operations = {
            {Instruction::Add, ADD}, {Instruction::Sub, SUB}, {Instruction::Mul, MUL}, {Instruction::UDiv, UDIV}, {Instruction::SDiv, SDIV},
            {Instruction::URem, UREM}, {Instruction::SRem, SREM}, {Instruction::Shl, SHL}, {Instruction::LShr, LSHR},
            {Instruction::AShr, ASHR}, {Instruction::And, AND}, {Instruction::Or, OR}, {Instruction::Xor, XOR}};
        Value *a = instruction.getOperand(0), *b = instruction.getOperand(1);
        return has_label(a) || has_label(b) ? operation(operations.at(instruction.getOpcode()), a, b) : nullptr;
    }

    Value *visitICmpInst(ICmpInst &comparison) {
        Value *a = comparison.getOperand(0), *b = comparison.getOperand(1);
        if (!has_label(a) && !has_label(b)) return nullptr;
        auto predicate = comparison.getPredicate();
        bool is_negated = predicate == CmpInst::ICMP_NE || CmpInst::isNonStrictPredicate(predicate);
        if (ICmpInst::isGT(predicate) || ICmpInst::isLE(predicate)) std::swap(a, b);
        Value *plain = operation(comparison.isEquality() ? EQUAL : comparison.isSigned() ? SIGNED_BELOW : BELOW, a, b);
        return is_negated ? runtime("not", {plain}) : plain;
    }

    Value *visitCastInst(CastInst &cast) {
        Value *from = cast.getOperand(0);
        if (!has_label(from) || !bits_of(&cast)) return nullptr;
        if (bits_of(from) == bits_of(&cast)) return label(from);
        return runtime("resize", {label(from), number(bits_of(&cast)), number(isa<SExtInst>(cast))});
    }

    Value *visitSelectInst(SelectInst &select) {
        Value *condition = select.getCondition(), *a = select.getTrueValue(), *b = select.getFalseValue();
        if (!bits_of(&select) || !(has_label(condition) || has_label(a) || has_label(b))) return nullptr;
        return runtime("select", {number(bits_of(a)), label(condition), condition, label(a), a, label(b), b});
    }

    // The last index of an address that has a label, and the bytes by which that moves it.
    std::pair<Value *, uint64_t> labelled_index(GetElementPtrInst &address) {
        std::pair<Value *, uint64_t> last;
        for (auto step = gep_type_begin(address); step != gep_type_end(address); ++step)
            if (has_label(step.getOperand())) last = {step.getOperand(), step.getSequentialElementStride(module.getDataLayout()).getKnownMinValue()};
        return last;
    }

    Value *visitGetElementPtrInst(GetElementPtrInst &address) {
        auto [index, stride] = labelled_index(address);
        Value *base = address.getPointerOperand();
        if (!bits_of(&address) || !(index || has_label(base))) return nullptr;
        return runtime("address", {label(base), label(index), number(stride), &address});
    }

    Value *visitLoadInst(LoadInst &load) {
        Value *from = load.getPointerOperand();
        if (!bits_of(&load) || bits_of(&load) % 8 || !bits_of(from)) return nullptr;
        for (auto *step = dyn_cast<GetElementPtrInst>(from); step && !load.isVolatile(); step = dyn_cast<GetElementPtrInst>(step->getPointerOperand()))
            if (auto [index, stride] = labelled_index(*step); index)
                return runtime("look_up", {from, number(bits_of(&load)), &load, label(index), number(stride)});
        return runtime("load", {from, number(bits_of(&load)), &load});
    }

    Value *visitStoreInst(StoreInst &store) {
        Value *value = store.getValueOperand(), *to = store.getPointerOperand();
        uint64_t bytes = module.getDataLayout().getTypeStoreSize(value->getType()).getKnownMinValue();
        if (bits_of(to)) runtime("store", {to, number(bytes), label(value)});
        return nullptr;
    }

    Value *libc(Libc function, CallBase &call) {
        auto argument = [&](unsigned i) { return i < call.arg_size() && bits_of(call.getArgOperand(i)) ? call.getArgOperand(i) : number(0); };
        std::array<Value *, 4> given = {argument(0), argument(1), argument(2), argument(3)};
        // The offset of a mapping, the function that classifies, and a number's base and width.
        if (function == MAP) given[3] = argument(5);
        if (function == CLASSIFY) given = {call.getCalledOperand(), argument(0), number(0), number(0)};
        if (function == READ_NUMBER) given = {argument(0), call.arg_size() > 2 ? argument(2) : number(10), number(bits_of(&call)), number(0)};
        return runtime("libc", {number(function), given[0], given[1], given[2], given[3], label(given[1]), bits_of(&call) ? &call : number(0)});
    }

    Value *visitCallBase(CallBase &call) {
        if (isa<MemTransferInst, MemSetInst>(call)) return libc(isa<MemSetInst>(call) ? FILL : COPY, call), nullptr;
        if (call.isInlineAsm() || call.getIntrinsicID()) return nullptr;
        Function *callee = call.getCalledFunction();
        Libc known = callee && callee->isDeclaration() ? libc_function(callee->getName()) : UNKNOWN;
        IRBuilder<>::InsertPoint after = builder.saveIP();
        builder.SetInsertPoint(&call);
        for (unsigned i = 0; !known && i < call.arg_size() && i < RESULT_SLOT; i++)
            if (has_label(call.getArgOperand(i))) runtime("give", {number(i), label(call.getArgOperand(i))});
        if (auto *invoke = dyn_cast<InvokeInst>(&call)) {
            BasicBlock *next = invoke->getNormalDest();
            if (!next->getSinglePredecessor() || !next->phis().empty()) return nullptr;
            builder.SetInsertPoint(&*next->getFirstInsertionPt());
        } else if (!isa<CallInst>(call) || call.isMustTailCall()) {
            return nullptr;
        } else {
            builder.restoreIP(after);
        }
        Value *result = known ? libc(known, call) : bits_of(&call) ? take(RESULT_SLOT, &call) : nullptr;
        return bits_of(&call) ? result : nullptr;
    }

    Value *take(unsigned slot, Value *value) { return runtime("take", {number(slot), number(bits_of(value)), value}); }

    Value *visitReturnInst(ReturnInst &exit) {
        Value *result = exit.getReturnValue();
        if (result && bits_of(result) && !exit.getParent()->getTerminatingMustTailCall()) runtime("give", {number(RESULT_SLOT), label(result)});
        return nullptr;
    }

    Value *visitBranchInst(BranchInst &branch) {
        if (branch.isConditional() && has_label(branch.getCondition()))
            runtime("branch", {label(branch.getCondition()), cell_of(branch.getSuccessor(0)), cell_of(branch.getSuccessor(1)), number(merged.branches.contains(&branch))});
        return nullptr;
    }

    Value *visitSwitchInst(SwitchInst &choice) {
        if (!has_label(choice.getCondition())) return nullptr;
        SmallVector<Constant *> cases;
        for (auto &one : choice.cases())
            cases.push_back(ConstantStruct::getAnon({builder.getInt64(one.getCaseValue()->getZExtValue()), cast<Constant>(cell_of(one.getCaseSuccessor()))}));
        auto *type = ArrayType::get(StructType::get(builder.getInt64Ty(), builder.getPtrTy()), cases.size());
        auto *table = new GlobalVariable(module, type, true, GlobalValue::PrivateLinkage, ConstantArray::get(type, cases), "wayfuzz.cases");
        runtime("switch", {label(choice.getCondition()), table, number(cases.size()), cell_of(choice.getDefaultDest()), number(merged.branches.contains(&choice))});
        return nullptr;
    }
};
} // namespace

void add_labels(Function &function, const Cells &cells, const MergedBranches &merged) {
    Labeller labeller(function, cells, merged);
    IRBuilder<> &builder = labeller.builder;
    SmallVector<Instruction *> instructions;
    for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&function))
        for (Instruction &instruction : *block) instructions.push_back(&instruction);

    builder.SetInsertPoint(&*function.getEntryBlock().getFirstInsertionPt());
    for (Argument &argument : function.args())
        if (bits_of(&argument) && argument.getArgNo() < RESULT_SLOT) labeller.labels[&argument] = labeller.take(argument.getArgNo(), &argument);
    SmallVector<PHINode *> phis;
    for (Instruction *instruction : instructions) {
        Value *label = nullptr;
        if (auto *phi = dyn_cast<PHINode>(instruction)) {
            if (!bits_of(phi) || phi->use_empty()) continue;
            builder.SetInsertPoint(phi);
            label = builder.CreatePHI(builder.getInt64Ty(), phi->getNumIncomingValues());
            phis.push_back(phi);
        } else {
            builder.SetInsertPoint(instruction->isTerminator() ? instruction : instruction->getNextNode());
            label = labeller.visit(instruction);
        }
        if (label) labeller.labels[instruction] = label;
    }
    for (PHINode *phi : phis)
        for (unsigned i = 0; i < phi->getNumIncomingValues(); i++)
            cast<PHINode>(labeller.label(phi))->addIncoming(labeller.label(phi->getIncomingValue(i)), phi->getIncomingBlock(i));
    for (auto [block, fact] : merged.facts) {
        if (!labeller.has_label(fact)) continue;
        builder.SetInsertPoint(&*block->getFirstInsertionPt());
        labeller.runtime("fact", {labeller.label(fact)});
    }
}
