/* Functions for a debugger to call, and data that is gone by the crash. */
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <string>
#include <vector>

struct node {
    int key;
    node *left, *right;
};

struct triple {
    long a, b, c;
};

int counter, *volatile nowhere;

node *insert(node *tree, int key)
{
    if (!tree)
        return new node{key};
    node *&side = key < tree->key ? tree->left : tree->right;
    side = insert(side, key);
    return tree;
}

void dump_tree(const node *tree)
{
    if (tree) {
        dump_tree(tree->left);
        printf("key %d\n", tree->key);
        dump_tree(tree->right);
    }
}

int bump()
{
    return ++counter;
}

double scale(double number, float factor)
{
    return number * factor;
}

triple spread(long first)
{
    return {first, first + 1, first + 2};
}

size_t length_of(const char *text)
{
    return std::string(text).size();
}

int fault()
{
    return *nowhere;
}

int make_file()
{
    return creat("made", 0600);
}

int main()
{
    std::vector<int> numbers;
    std::string name = "a name that is too long to be short";
    node *root = nullptr;
    printf("waiting in the buffer\n");
    for (int key : {5, 2, 8, 1}) {
        numbers.push_back(key);
        root = insert(root, key); /* insert */
    }
    counter = numbers.size() + numbers[0] + name.size() + *name.c_str();
    numbers.clear();
    root = nullptr;
    return fault();
}
