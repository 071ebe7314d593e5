// What the parts of `DSF_DATA_FLOW` share. Each function gets a traced copy, which tells the runtime how its values
// derive from the input. A label is the runtime's number for such a derivation, and is zero for any other value.
#pragma once
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/IRBuilder.h>

// The coverage cell of each block that has one.
using Cells = llvm::DenseMap<llvm::BasicBlock *, llvm::Constant *>;

// The branches whose outcome has been made a part of the values that they choose between.
struct MergedBranches {
    llvm::SmallPtrSet<llvm::Instruction *, 16> branches;
    // What holds at the start of a block, in place of those branches' own conditions.
    llvm::SmallVector<std::pair<llvm::BasicBlock *, llvm::Value *>> facts;
};

// Rewrites a function in the few operations that the runtime knows. It keeps all blocks.
void simplify_for_tracing(llvm::Function &function);
// Replaces the phis after short branches that have no effects with selects, so that one trace stands for all their paths.
MergedBranches merge_branches(llvm::Function &function);
// Adds the calls of the runtime.
void add_labels(llvm::Function &function, const Cells &cells, const MergedBranches &merged);
