/* Floating point of each width: bodies under gravity, a linear system, and sums in each rounding mode. */
#include <complex.h>
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "stage.h"

enum {
    BODIES = 4,
    ORDER = 3
};

struct vector {
    double x, y, z;
};

struct body {
    struct vector place, speed;
    float mass;
    char name[8];
};

static double time_step = 0.01;
static long double elapsed;
static int step_count;

static struct vector between(struct vector from, struct vector to)
{
    struct vector difference = {to.x - from.x, to.y - from.y, to.z - from.z};
    return difference;
}

static __attribute__((noinline)) void attract(struct body *body, const struct body *other, double dt)
{
    struct vector d = between(body->place, other->place);
    double square = d.x * d.x + d.y * d.y + d.z * d.z;
    double pull = dt * other->mass / (square * sqrt(square));
    body->speed.x += d.x * pull;
    body->speed.y += d.y * pull;
    body->speed.z += d.z * pull;
}

static __attribute__((noinline)) void advance(struct body *bodies, int count)
{
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            if (i != j)
                attract(&bodies[i], &bodies[j], time_step);
    for (struct body *body = bodies; body < bodies + count; body++) {
        body->place.x += body->speed.x * time_step;
        body->place.y += body->speed.y * time_step;
        body->place.z = fma(body->speed.z, time_step, body->place.z);
    }
    elapsed += time_step;
    step_count++;
}

static __attribute__((noinline)) float determinant(const struct body *bodies)
{
    float rows[ORDER][ORDER] = {{0}};
    for (int i = 0; i < ORDER; i++) {
        rows[i][0] = bodies[i].place.x + 1;
        rows[i][1] = sinf(bodies[i].place.y);
        rows[i][2] = bodies[i].mass;
    }
    float product = 1;
    for (int i = 0; i < ORDER; i++) {
        float pivot = rows[i][i];
        for (int j = i + 1; j < ORDER; j++) {
            float factor = rows[j][i] / pivot;
            for (int k = 0; k < ORDER; k++)
                rows[j][k] -= factor * rows[i][k];
        }
        product *= pivot;
    }
    return product;
}

static __attribute__((noinline)) long double series(long double x, int terms)
{
    long double term = 1, sum = 1;
    for (int n = 1; n < terms; n++) {
        term *= x / n;
        sum += term;
    }
    return sum;
}

static __attribute__((noinline)) double rounded_mean(const struct body *bodies, int count, int mode)
{
    int before = fegetround();
    fesetround(mode);
    double total = 0;
    for (int i = 0; i < count; i++)
        total += exp(bodies[i].place.x) / 3;
    volatile double mean = total / count;
    fesetround(before);
    return mean;
}

static __attribute__((noinline)) int escape_time(double complex c)
{
    double complex z = 0;
    int rounds = 0;
    while (rounds < 6 && cabs(z) < 2) {
        z = z * z + c;
        rounds++;
    }
    return rounds;
}

static __attribute__((noinline)) int simulate(struct body *bodies, double scale)
{
    char report[64] = "";
    for (int round = 0; round < 4; round++) {
        advance(bodies, BODIES);
        float volume = determinant(bodies);
        long double growth = series(elapsed * scale, 6);
        double mean = rounded_mean(bodies, BODIES, round % 2 ? FE_UPWARD : FE_TOWARDZERO);
        int rounds = escape_time(mean / 9 + volume / 50 * I);
        snprintf(report, sizeof report, "%.3f %.2Lf %d", mean, growth, rounds);
        time_step *= 1.25;
        scale = strtod(report, NULL);
    }
    return strlen(report);
}

int main(int argc, char **argv)
{
    struct body *bodies = calloc(BODIES, sizeof *bodies);
    for (int i = 0; i < BODIES; i++) {
        bodies[i] = (struct body){{i * 0.7, 1.0 / (i + 1), -i}, {0.1, -0.2 * i, 0.3}, 1.5f + i, ""};
        snprintf(bodies[i].name, sizeof bodies[i].name, "body%d", i);
    }
    double scale = argc * 0.37;
    idle(atol(argv[1]));
    observe_from_here();
    int length = simulate(bodies, scale);
    memset(bodies, length, BODIES * sizeof *bodies);
    free(bodies);
    crash(atol(argv[2]));
}
