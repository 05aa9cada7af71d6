#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

#if defined ANSWER
EXPORT int answer(void) { return 42; }
#elif defined ASK
int answer(void);
EXPORT int ask(void) { return answer(); }
void *__delayLoadHelper2(void) { return 0; }
#elif defined PROGRAM
int main(void) { return 0; }
#else
EXPORT const int only_data = 1;
#endif
