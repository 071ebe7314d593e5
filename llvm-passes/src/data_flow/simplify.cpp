// Rewrites a traced copy so that its values are scalars in registers, and come from plain arithmetic.
#include "data_flow.h"
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Transforms/Scalar/Scalarizer.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;

// Replaces each instruction for which `expand` builds another value.
static void replace_each(Function &function, Value *expand(Instruction &, IRBuilder<> &)) {
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
        IRBuilder<> builder(&instruction);
        if (Value *other = expand(instruction, builder)) {
            instruction.replaceAllUsesWith(other);
            instruction.eraseFromParent();
        }
    }
}

// Expands what makes one integer of a vector, which LLVM's scalarizer leaves.
static Value *expand_reduction(Instruction &instruction, IRBuilder<> &builder) {
    if (!instruction.getType()->isIntegerTy() || !isa<BitCastInst, IntrinsicInst>(instruction) || !instruction.getNumOperands()) return nullptr;
    auto *vector = dyn_cast<FixedVectorType>(instruction.getOperand(0)->getType());
    if (!vector || !vector->getElementType()->isIntegerTy()) return nullptr;
    auto operation = Instruction::Or;
    if (auto *call = dyn_cast<IntrinsicInst>(&instruction)) {
        switch (call->getIntrinsicID()) {
        case Intrinsic::vector_reduce_or: break;
        case Intrinsic::vector_reduce_and: operation = Instruction::And; break;
        case Intrinsic::vector_reduce_xor: operation = Instruction::Xor; break;
        case Intrinsic::vector_reduce_add: operation = Instruction::Add; break;
        default: return nullptr;
        }
    }
    Value *whole = nullptr;
    for (unsigned i = 0; i < vector->getNumElements(); i++) {
        Value *lane = builder.CreateZExt(builder.CreateExtractElement(instruction.getOperand(0), i), instruction.getType());
        if (isa<BitCastInst>(instruction)) lane = builder.CreateShl(lane, i * vector->getScalarSizeInBits());
        whole = whole ? builder.CreateBinOp(operation, whole, lane) : lane;
    }
    return whole;
}

static Value *expand_intrinsic(Instruction &instruction, IRBuilder<> &builder) {
    if (auto *part = dyn_cast<ExtractValueInst>(&instruction); part && part->getIndices()[0] == 0)
        if (auto *checked = dyn_cast<WithOverflowInst>(part->getAggregateOperand()))
            return builder.CreateBinOp(checked->getBinaryOp(), checked->getLHS(), checked->getRHS());
    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    if (!call || !call->getType()->isIntegerTy() || call->arg_empty()) return nullptr;
    Type *type = call->getType();
    unsigned bits = type->getIntegerBitWidth();
    Value *a = call->getArgOperand(0), *b = call->arg_size() > 1 ? call->getArgOperand(1) : nullptr;
    Value *zero = ConstantInt::get(type, 0);
    if (auto *extreme = dyn_cast<MinMaxIntrinsic>(call)) return builder.CreateSelect(builder.CreateICmp(extreme->getPredicate(), a, b), a, b);
    switch (Intrinsic::ID id = call->getIntrinsicID()) {
    case Intrinsic::expect: return a;
    case Intrinsic::abs: return builder.CreateSelect(builder.CreateICmpSLT(a, zero), builder.CreateNeg(a), a);
    case Intrinsic::usub_sat: return builder.CreateSelect(builder.CreateICmpULT(a, b), zero, builder.CreateSub(a, b));
    case Intrinsic::bswap: {
        Value *swapped = zero;
        for (unsigned low = 0; low < bits; low += 8)
            swapped = builder.CreateOr(builder.CreateShl(builder.CreateAnd(builder.CreateLShr(a, low), 255), bits - 8 - low), swapped);
        return swapped;
    }
    case Intrinsic::fshl:
    case Intrinsic::fshr: {
        if (bits < 8) return nullptr;
        Value *width = ConstantInt::get(type, bits);
        Value *amount = builder.CreateURem(call->getArgOperand(2), width), *rest = builder.CreateSub(width, amount);
        bool is_left = id == Intrinsic::fshl;
        Value *joined = builder.CreateOr(builder.CreateShl(a, is_left ? amount : rest), builder.CreateLShr(b, is_left ? rest : amount));
        return builder.CreateSelect(builder.CreateIsNull(amount), is_left ? a : b, joined);
    }
    default: return nullptr;
    }
}

void simplify_for_tracing(Function &function) {
    FunctionAnalysisManager analyses;
    analyses.registerPass([] { return PassInstrumentationAnalysis(); });
    analyses.registerPass([] { return DominatorTreeAnalysis(); });
    analyses.registerPass([] { return TargetIRAnalysis(); });

    SmallVector<AllocaInst *> locals;
    for (Instruction &instruction : function.getEntryBlock())
        if (auto *local = dyn_cast<AllocaInst>(&instruction); local && isAllocaPromotable(local)) locals.push_back(local);
    PromoteMemToReg(locals, analyses.getResult<DominatorTreeAnalysis>(function));

    replace_each(function, expand_reduction);
    ScalarizerPassOptions options;
    options.ScalarizeLoadStore = true;
    ScalarizerPass(options).run(function, analyses);
    replace_each(function, expand_intrinsic);
}
